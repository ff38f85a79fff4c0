image: postgres:17
size: 1Gi
password: ""
