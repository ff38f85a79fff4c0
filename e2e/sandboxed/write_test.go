package sandboxed

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
)

// A write says what a request changes, as "VERB RESOURCE/NAME": "apply clusters/workspace".
// The verb is create, update, apply, patch or delete.
type write string

func writeOf(request *http.Request, body []byte) write {
	parser := apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := parser.NewRequestInfo(request)
	if err != nil {
		return write(request.Method + " " + request.URL.Path)
	}
	if request.Header.Get("Content-Type") == string(types.ApplyYAMLPatchType) {
		info.Verb = "apply"
	}
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(body, &object) // Only a create needs it, whose path has no name.
	return write(info.Verb + " " + path.Join(info.Resource, cmp.Or(info.Name, object.Name), info.Subresource))
}

// A point picks the write of a build at which a fault strikes.
type point interface {
	is(number int, w write) bool
}

// As a point, a write picks the first that matches it. Its name may have a *.
func (pattern write) is(_ int, w write) bool {
	matched, _ := path.Match(string(pattern), string(w)) // A bad pattern matches nothing, which fails its test.
	return matched
}

// nth picks a write by its number, for the tests that try all writes or random ones.
type nth int

func (n nth) is(number int, _ write) bool { return int(n) == number }

func (n nth) String() string { return fmt.Sprint("write ", int(n)) }
