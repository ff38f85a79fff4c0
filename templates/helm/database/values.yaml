image: docker.io/library/postgres:17
size: 1Gi
password: ""
