package deploy

import _ "embed"

// The chart's admission policies in the management cluster, and the provisioner's
// in each vcluster, must decide alike. So both take these CEL expressions.
var (
	//go:embed provisionerd/cel/internal-service.cel
	internalService string
	//go:embed provisionerd/cel/ingress-fault.cel
	ingressFault string
	//go:embed provisionerd/cel/backend-fault.cel
	backendFault string
)

// InternalService returns the JSON patch that makes a ClusterIP of a LoadBalancer or NodePort Service.
func InternalService() string { return internalService }

// IngressFault returns the expression that says why an Ingress may not be published, and that is
// empty for one that may. It reads the variables suffix, class and annotations.
func IngressFault() string { return ingressFault }

// BackendFault returns the expression that says why a Service, an Endpoints or an EndpointSlice
// is kept from an ingress controller, and that is empty for one that is not.
func BackendFault() string { return backendFault }
