apiVersion: v2
name: provisionerd
description: A provisioner for Coder that gives each workspace its own Kubernetes cluster.
type: application
version: 0.1.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: AGPL-3.0-only
