package transfer

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func mountsOf(names ...string) (mounts []Mount, claims []kube.Key) {
	for _, name := range names {
		claims = append(claims, kube.Claims.Key("data", name))
		mounts = append(mounts, Mount{Claim: kube.Claims.Key("data", name)})
	}
	return mounts, claims
}

func TestClaimsOfOnePodAreBoundTogetherWhereThatPodCanRun(t *testing.T) {
	t.Parallel()
	objects, err := spec.ParseObjects(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: data}
spec:
  replicas: 1
  volumeClaimTemplates: [{metadata: {name: data}}, {metadata: {name: wal}}]
  template:
    spec:
      nodeSelector: {disk: fast}
      tolerations: [{key: databases, operator: Exists}]
      affinity:
        nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}
        podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}
      volumes: [{name: backups, persistentVolumeClaim: {claimName: backups}}]`)
	require.NoError(t, err)
	mounts, claims := mountsOf("data-db-0", "data-db-1", "backups", "unused", "wal-db-0", "wal-db-1")
	site := Site{
		Users: UsersIn(objects, claims), Shared: claims[2:3],
		Like: corev1.PodSpec{NodeSelector: map[string]string{"pool": "agents"}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}},
	}
	var mounted [][]string
	for _, group := range site.groups(mounts) {
		pod := site.pod(group, owner{}, "").Spec
		var names []string
		for i, volume := range pod.Volumes {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
			require.Equal(t, corev1.VolumeMount{Name: volume.Name, MountPath: "/" + folderOf(i)}, pod.Containers[0].VolumeMounts[i])
		}
		mounted = append(mounted, names)
		require.Equal(t, site.Like.ImagePullSecrets, pod.ImagePullSecrets)
		if names[0] == "unused" {
			require.Equal(t, site.Like.NodeSelector, pod.NodeSelector)
			continue
		}
		require.Equal(t, map[string]string{"disk": "fast"}, pod.NodeSelector)
		require.Equal(t, "databases", pod.Tolerations[0].Key)
		require.Equal(t, &corev1.Affinity{NodeAffinity: site.Users[0].Spec.Affinity.NodeAffinity}, pod.Affinity)
	}
	require.ElementsMatch(t, [][]string{{"data-db-0", "wal-db-0"}, {"data-db-1", "wal-db-1"}, {"backups"}, {"unused"}}, mounted)
}

func runningAgent(t *testing.T) *corev1.Pod {
	objects, err := spec.ParseObjects(`
apiVersion: v1
kind: Pod
metadata: {name: dev, namespace: data}
status: {phase: Running}
spec:
  nodeName: node-a
  nodeSelector: {pool: agents}
  volumes:
    - {name: home, persistentVolumeClaim: {claimName: home}}
    - {name: project, persistentVolumeClaim: {claimName: project}}
    - {name: settings, configMap: {name: settings}}
  containers:
    - name: sidecar
    - name: dev
      env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      volumeMounts:
        - {name: home, mountPath: /home/coder/, subPath: coder}
        - {name: home, mountPath: /var/log, subPathExpr: logs/$(POD)}
        - {name: project, mountPath: /home/coder/src/project}
        - {name: settings, mountPath: /home/coder/.gitconfig, subPath: git}
        - {name: settings, mountPath: /home/coder2}`)
	require.NoError(t, err)
	pod, err := kube.As[corev1.Pod](objects[0])
	require.NoError(t, err)
	return pod
}

func TestMountsInAClaimAreFound(t *testing.T) {
	t.Parallel()
	pods := []*corev1.Pod{runningAgent(t)}
	require.Equal(t, Keep{MountPoints: []string{"/coder/src/project", "/coder/.gitconfig"}, SubPaths: []string{"/coder", "/logs/dev"}}, Mounted(pods, kube.Claims.Key("data", "home")))
	require.Zero(t, Mounted(pods, kube.Claims.Key("data", "project")))
	require.Zero(t, Mounted(pods, kube.Claims.Key("other", "home")))
}

func TestAPodBesideAnAgentHasItsNodeAndItsSELinuxLevel(t *testing.T) {
	t.Parallel()
	checks, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	require.NoError(t, err)
	mounts := []Mount{{Claim: kube.Claims.Key("data", "home"), Node: "node-a"}}
	for _, c := range []struct{ named, label, want string }{
		{label: "system_u:system_r:container_t:s0:c12,c345\x00", want: "s0:c12,c345"},
		{named: "s0:c1,c2", want: "s0:c1,c2"},
		{label: "cri-containerd.apparmor.d (enforce)\n"},
		{label: "system_u:system_r:spc_t:s0\x00"},
		{},
	} {
		agent := runningAgent(t)
		agent.Spec.SecurityContext = &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Level: c.named}}
		site := Site{Users: []*corev1.Pod{agent}}
		pod := site.pod(mounts, owner{}, site.selinuxLevel(t.Context(), mounts, func(_ context.Context, command kube.Command) error {
			require.Equal(t, "dev dev", command.Pod.Name+" "+command.Container)
			if c.label == "" {
				return errors.New("invalid argument")
			}
			_, err := io.WriteString(command.Stdout, c.label)
			return err
		}))
		if c.want == "" {
			require.Nil(t, pod.Spec.SecurityContext)
		} else {
			require.Equal(t, &corev1.SELinuxOptions{Level: c.want}, pod.Spec.SecurityContext.SELinuxOptions)
		}
		require.Equal(t, []string{"node-a"}, pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values)
		results := checks.EvaluatePod(psa.LevelVersion{Level: psa.LevelBaseline, Version: psa.LatestVersion()}, &pod.ObjectMeta, &pod.Spec)
		require.Empty(t, policy.AggregateCheckResults(results).ForbiddenReasons)
	}
}

func TestEachScriptFitsIntoARequestLine(t *testing.T) {
	t.Parallel()
	entries, err := scripts.ReadDir("scripts")
	require.NoError(t, err)
	for _, entry := range entries {
		// nginx takes 8 KiB.
		require.Less(t, len(url.QueryEscape(script(strings.TrimSuffix(entry.Name(), ".sh")))), 7<<10, entry.Name())
	}
}
