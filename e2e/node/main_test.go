package node

import (
	"os"
	"testing"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

var env *harness.Env

func TestMain(m *testing.M) { os.Exit(harness.MainOnNode(m, &env)) }
