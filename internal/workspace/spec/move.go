package spec

// Move is the copying of a Terraform workspace's claims into its cluster. It is stored in the record.
type Move struct {
	// Revision identifies the Terraform state that the claims come from.
	Revision string     `json:"revision"`
	Claims   []OldClaim `json:"claims,omitempty"`
	// Done says that every copy is verified. From then on the volumes have files of their own, and are never written again.
	Done bool `json:"done,omitempty"`
}

// OldClaim is a claim of the management cluster that Terraform made.
type OldClaim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
	// Volume is the [Volume.ID] that gets its files.
	Volume string `json:"volume"`
	Copied bool   `json:"copied,omitempty"`
}

// Pending says that a move has begun, and has not ended. m may be nil.
func (m *Move) Pending() bool { return m != nil && !m.Done }

// DeleteCommand returns the command that frees the claim.
func (c OldClaim) DeleteCommand() string {
	return "kubectl -n " + c.Namespace + " delete pvc " + c.Name
}
