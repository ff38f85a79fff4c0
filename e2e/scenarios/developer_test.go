package scenarios

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

const webApp = `
resource "coder_app" "web" {
  agent_id = coder_agent.main.id
  slug     = "web"
  url      = "http://web.default.svc/"
}`

// web answers every request with the name of its pod.
const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: %q
          resources: {requests: {cpu: 10m}}
          command:
            - perl
            - -MIO::Socket::IP
            - -e
            - '$s = IO::Socket::IP->new(LocalPort => 38080, Listen => 9, ReuseAddr => 1); while (1) { $c = $s->accept; print $c $ENV{HOSTNAME}; close $c }'`

const outwardServices = `
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerSourceRanges: [192.0.2.0/24], selector: {app: web}, ports: [{port: 80, targetPort: 38080}]}
---
apiVersion: v1
kind: Service
metadata: {name: admin}
spec: {type: NodePort, selector: {app: web}, ports: [{name: a, port: 81}, {name: b, port: 82, nodePort: 30082}]}`

func TestADeveloperWorksInTheDefaultTemplate(t *testing.T) {
	t.Parallel()
	w := env.Push(t, env.Shipped(t, "vcluster").With("web.tf", webApp)).Workspace(t)
	started := w.Start(t, harness.Parameter("cluster_size", "small"))
	require.NotContains(t, started.Log(), "Warning")
	require.Equal(t, "1.34.3", started.Metadata("workspace_pod", "kubernetes version").Value)
	require.Contains(t, started.Metadata("workspace_pod", "connect").Value, "provisionerd kubeconfig")

	w.Kubectl(t, fmt.Sprintf(web, harness.Image))
	w.Kubectl(t, outwardServices)
	w.Kubectl(t, outwardServices)
	require.Equal(t, "ClusterIP ClusterIP", w.Run(t, "kubectl get service web admin -o jsonpath='{.items[*].spec.type}{..nodePort}'"))
	// This is how Helm 4 upgrades. vcluster creates a Service under its own name, which the stand-in leaves to the test.
	w.Run(t, `kubectl create service clusterip again --tcp 80 --dry-run=client -o yaml | kubectl annotate --local -f - provisionerd/asked-type=LoadBalancer -o yaml |
kubectl create --validate=false --field-manager vcluster -f - &&
echo '{apiVersion: v1, kind: Service, metadata: {name: again}, spec: {type: LoadBalancer}}' | sed '1i---' | kubectl apply --server-side --validate=false -f -`)
	require.Contains(t, w.Run(t, "kubectl create ingress web --rule 'web.example.com/=web:80' 2>&1"), "this workspace publishes no Ingresses")

	require.Contains(t, w.Run(t, "kubectl get storageclass"), "(default)")
	w.AwaitSuccess(t, `kubectl quota | grep -E 'pods +[0-9]+% +[23] of 27'`)
	require.Regexp(t, `storage +33% +10 of 30 GiB`, w.Run(t, "kubectl quota"))

	require.Contains(t, w.Run(t, "kubectl forward web 38081:80"), "web.default.svc:80")
	if env.Sandbox != nil {
		w.Run(t, "kubectl forward --stop 38081")
		return // Its pods have no network of their own, and so no Services.
	}
	reaches := func(port int) {
		w.AwaitSuccess(t, fmt.Sprintf(`kubectl get pod "$(perl -MIO::Socket::IP -e 'print readline IO::Socket::IP->new("127.0.0.1:%d")' | grep .  || echo none)"`, port))
	}
	reaches(61001)
	w.Run(t, "kubectl delete pods --selector app=web")
	reaches(61001)
	w.Stop(t)
	w.Start(t)
	reaches(38081)
}
