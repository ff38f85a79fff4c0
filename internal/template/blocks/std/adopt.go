package std

import (
	"encoding/json"

	"github.com/coder-vcluster/provisionerd/internal/data/tfstate"
	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// anyInputs stands for the hash of a value that Terraform made. It fits whatever inputs the first build has.
const anyInputs = "terraform"

// Adopt returns the memory with which a workspace keeps the values that Terraform generated.
func Adopt(values []tfstate.Generated) eval.Memory {
	memory := eval.Memory{}
	for _, made := range values {
		kept := remembered{Inputs: anyInputs, Value: made.Result}
		switch made.Type {
		case "random_id":
			kept.Value = made.ID
		case "random_password":
			kept.Value = made.BcryptHash + " " + made.Result
		}
		memory[made.Address] = document.Must(json.Marshal(kept))
	}
	return memory
}
