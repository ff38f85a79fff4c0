package metadata

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// The widths of Coder's database columns, in characters. Coder meets them when
// it stores a finished build, which then fails and loses its new state.
const (
	maxName      = 64
	maxLabel     = 127
	maxIcon      = 256
	maxKey       = 1024
	maxDirectory = 4096
	maxCommand   = 65534
	maxScript    = 65535
	maxValue     = 65536
	// unbounded is for a column of any width, which still takes only text.
	unbounded = math.MaxInt
)

// checkText never quotes the text, which may be a secret.
func (c *converter) checkText(in *eval.Instance, path, what, text string, limit int) {
	if length := utf8.RuneCountInString(text); length > limit {
		c.errorf(in, path, "Text too long for Coder",
			"%s in %s has %d characters, and Coder stores at most %d. Shorten it.", what, in.Address, length, limit)
	}
	if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		c.errorf(in, path, "Text that Coder cannot store",
			"%s in %s holds a NUL or is not UTF-8. Encode it, for example with base64encode.", what, in.Address)
	}
}

func (c *converter) checkItem(in *eval.Instance, path string, item *proto.Resource_Metadata) {
	c.checkText(in, path+".key", "A metadata key", item.Key, maxKey)
	c.checkText(in, path+".value", fmt.Sprintf("The value of %.40q", item.Key), item.Value, maxValue)
}
