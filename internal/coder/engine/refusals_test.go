package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPushFailsWithTheLineAndARemedy(t *testing.T) {
	const me = `data "coder_workspace" "me" {};`
	cluster := block("cluster", "")
	manifest := func(target, object string) string {
		return cluster + block("manifest", `target = "`+target+`";content = yamlencode({ apiVersion = "v1", `+object+` })`)
	}
	for main, want := range map[string]string{
		block("volume", `name = "a";size = "1Gi"`):                                                            `main.tf:1: Missing workspace_cluster`,
		cluster + `resource "workspace_cluster" "b" {}`:                                                       `main.tf:4: More than one workspace_cluster`,
		me + block("cluster", `count = data.coder_workspace.me.start_count`):                                  `main.tf:2: Data that a stop would destroy`,
		me + cluster + block("volume", `count = data.coder_workspace.me.start_count;name = "a";size = "1Gi"`): `main.tf:5: Data that a stop would destroy`,
		block("cluster", `on_stop = "delete"`) + block("volume", `name = "a";size = "1Gi"`):                   `main.tf:2: Invalid on_stop: workspace_cluster.a: "delete" would destroy`,
		cluster + block("volume", `name = "a";size = "10"`):                                                   `main.tf:6: Invalid size: workspace_volume.a: "10" is less than a mebibyte`,
		block("cluster", `vcluster { kubernetes_version = "1.34" }`):                                          `is not a full version`,
		block("cluster", `vcluster {;chart { repo = "https://example.com" };}`):                               `main.tf:3: Invalid vcluster.chart.repo: workspace_cluster.a: The operator does not allow`,
		block("cluster", `vcluster { values = yamlencode({ a = sensitive("b") }) }`):                          `writes them to its log`,
		block("cluster", `expose { type = "ingress" }`):                                                       `Missing expose.domain`,
		pod(`mount {;volume = "home";path = "/a";}`):                                                          `No volume is named "home"`,
		pod(`patch = yamlencode({ spec = { nodeSelectr = {} } })`):                                            `nodeSelectr`,
		pod(`env = { A = workspace_cluster.a.kubeconfig }`):                                                   `workspace_cluster.a.kubeconfig`,
		manifest("host", `kind = "Pod", metadata = { name = "a" }`):                                           `does not allow Pod on the host`,
		manifest("host", `kind = "Secret", metadata = { name = "a", namespace = "kube-system" }`):             `cannot leave the workspace's own`,
		manifest("host", `kind = "Secret", metadata = { name = "provisionerd" }`):                             `The provisioner uses the name`,
		manifest("cluster", `kind = "Secret", metadata = { name = "a", labels = { b = 1 } }`):                 `quote numbers`,
		cluster + block("manifest", ""):                                                                       `either content or a git block`,

		block("cluster", `management_cluster = "mars"`):                                      `Use one of ["eu" "us"]`,
		block("cluster", `vcluster {};imported {}`):                                          `A cluster is of one kind`,
		block("cluster", `imported {};isolation {}`):                                         `A cluster of the kind imported cannot use this`,
		block("cluster", `imported {};on_stop = "delete"`):                                   `Invalid on_stop`,
		block("cluster", `existing {;namespace = "default";secret = "a";}`):                  `--given-namespaces`,
		block("cluster", `cluster_api { spec = "{}" }`):                                      `with a topology or a controlPlaneRef`,
		cluster + block("manifest", `git { url = "https://me:secret@example.com/a" }`):       `The URL holds credentials`,
		cluster + block("manifest", `git {;url = "http://example.com/a";token = "b";}`):      `in the clear`,
		cluster + block("manifest", `git {;url = "https://example.com/a";path = "../b";}`):   `leads out of the repository`,
		cluster + block("manifest", `target = "host";git { url = "https://example.com/a" }`): `cannot go to the host`,
	} {
		t.Run(want, func(t *testing.T) {
			require.ErrorContains(t, newEngine().Validate(t.Context(), trial(t, main)), want)
		})
	}
}
