apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://{{.Dir}}/containerd.sock
authentication:
  x509: {clientCAFile: {{.PKI}}/ca.crt}
tlsCertFile: {{.PKI}}/server.crt
tlsPrivateKeyFile: {{.PKI}}/server.key
clusterDNS: [{{.ClusterDNS}}]
clusterDomain: cluster.local
volumePluginDir: /var/lib/kubelet/volumeplugins
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
maxPods: 250
serializeImagePulls: false
registryPullQPS: 0
runtimeRequestTimeout: 10m
# The disk is the real machine's, and how full it is says nothing about the node.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
