// Package tfstate reads the state that Terraform has left of a workspace, to say what of it can move into a cluster of its own.
package tfstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// State sorts the resources of a Terraform state.
type State struct {
	// Revision differs between any two states of one workspace.
	Revision string
	// Claims are those whose files can be copied.
	Claims []Claim
	// Generated holds the values of random_*, time_* and tls_* resources.
	Generated []Generated
	// Left names, by address, the Kubernetes objects that hold no files. The template makes them anew, and the old ones stay.
	Left []string
	// Immovable names the resources that nothing would look after or copy.
	Immovable []string
}

// Claim is a PersistentVolumeClaim that Terraform has made.
type Claim struct{ Address, Namespace, Name, UID string }

// Generated is a resource that exists in the state alone, and whose value could not be made again.
type Generated struct {
	Address, Type string
	// Attributes holds each string as it is, and any other value as JSON.
	Attributes map[string]string
}

type file struct {
	Version   int    `json:"version"`
	Lineage   string `json:"lineage"`
	Serial    int64  `json:"serial"`
	Resources []struct {
		Module    string `json:"module"`
		Mode      string `json:"mode"`
		Type      string `json:"type"`
		Name      string `json:"name"`
		Instances []struct {
			Key        json.RawMessage `json:"index_key"`
			Deposed    string          `json:"deposed"`
			Attributes json.RawMessage `json:"attributes"`
		} `json:"instances"`
	} `json:"resources"`
}

// errUnreadable quotes nothing, since a state holds secrets.
var errUnreadable = errors.New("it is not in version 4 of Terraform's format, or is damaged")

// Parse reads a state.
func Parse(data []byte) (State, error) {
	var stored file
	if json.Unmarshal(data, &stored) != nil || stored.Version != 4 {
		return State{}, errUnreadable
	}
	state := State{Revision: fmt.Sprintf("%s/%d", stored.Lineage, stored.Serial)}
	for _, resource := range stored.Resources {
		if resource.Mode != "managed" {
			continue
		}
		for _, instance := range resource.Instances {
			address := strings.TrimPrefix(resource.Module+"."+resource.Type+"."+resource.Name, ".")
			if len(instance.Key) > 0 {
				address += "[" + string(instance.Key) + "]"
			}
			if instance.Deposed != "" {
				state.Immovable = append(state.Immovable, address+" (deposed)")
			} else if err := state.add(address, resource.Type, instance.Attributes); err != nil {
				return State{}, fmt.Errorf("%s: %w", address, errUnreadable)
			}
		}
	}
	return state, nil
}

func (s *State) add(address, typeName string, attributes json.RawMessage) error {
	provider, kind, _ := strings.Cut(strings.TrimSuffix(typeName, "_v1"), "_")
	switch {
	case provider == "kubernetes" && kind == "persistent_volume_claim":
		var claim struct {
			Metadata [1]struct{ Namespace, Name, UID string }
		}
		if json.Unmarshal(attributes, &claim) != nil || claim.Metadata[0].Name == "" {
			return errUnreadable
		}
		s.Claims = append(s.Claims, Claim{address, claim.Metadata[0].Namespace, claim.Metadata[0].Name, claim.Metadata[0].UID})
	case provider == "kubernetes" && !mayHoldData(kind, attributes):
		s.Left = append(s.Left, address)
	case slices.Contains([]string{"random", "time", "tls"}, provider):
		var stored map[string]json.RawMessage
		if err := json.Unmarshal(attributes, &stored); err != nil {
			return err
		}
		made := Generated{address, typeName, map[string]string{}}
		for name, encoded := range stored {
			text := string(encoded)
			_ = json.Unmarshal(encoded, &text) // What is no string stays as it is.
			made.Attributes[name] = text
		}
		s.Generated = append(s.Generated, made)
	case slices.Contains([]string{"coder", "null", "terraform", "local", "cloudinit", "envbuilder"}, provider):
		// These exist in the state alone.
	default:
		s.Immovable = append(s.Immovable, address)
	}
	return nil
}

// mayHoldData says that a Kubernetes object may have claims that the state does not name.
func mayHoldData(kind string, attributes json.RawMessage) bool {
	if kind != "manifest" {
		return kind == "stateful_set" || kind == "persistent_volume"
	}
	var stored struct {
		Manifest struct {
			Value struct{ APIVersion, Kind string }
		}
	}
	object := &stored.Manifest.Value
	if json.Unmarshal(attributes, &stored) != nil || object.Kind == "" {
		return true
	}
	group, _, grouped := strings.Cut(object.APIVersion, "/")
	custom := grouped && strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
	return custom || object.Kind == "StatefulSet" || strings.HasPrefix(object.Kind, "PersistentVolume")
}
