controlPlane:
  advanced:
    serviceAccount: {}
  backingStore:
    etcd:
      deploy:
        statefulSet: {highAvailability: {replicas: 1}}
  distro:
    k8s:
      image: {registry: ghcr.io, repository: loft-sh/kubernetes, tag: v1.34.0}
  statefulSet:
    highAvailability: {replicas: 1}
    image: {registry: ghcr.io, repository: loft-sh/vcluster-pro}
    persistence: {volumeClaim: {size: 5Gi}}
    scheduling: {}
    security:
      containerSecurityContext: {allowPrivilegeEscalation: false, runAsUser: 0, runAsGroup: 0}
    pods: {}
experimental:
  syncSettings: {setOwner: true}
rbac: {role: {}}
sync:
  fromHost: {storageClasses: {}}
