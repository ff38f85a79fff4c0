# The programs of the second node. Its arguments are the paths of the kubelet, kube-proxy and the NetworkPolicy controller.
set -eu
until ip link set uplink master eth0 up 2>/dev/null; do sleep 0.1; done
# The first node has no route out either.
ip route add default via {{.FirstIP}}
containerd --config config/containerd.toml &
until [ -e containerd.sock ]; do sleep 0.1; done
"$1" --kubeconfig={{.Kubeconfig}} --config=config/kubelet.yaml --node-ip={{.NodeIP}} --register-with-taints=dedicated=second:NoSchedule &
"$2" --kubeconfig={{.Kubeconfig}} --proxy-mode=iptables --cluster-cidr={{.PodCIDR}} --conntrack-max-per-core=0 --oom-score-adj=0 &
# It exits until the kubelet has registered the node.
until PATH=$PWD/legacy-iptables:$PATH "$3" {{.Kubeconfig}} {{.NodeName}} {{.ServiceCIDR}}; do sleep 1; done
