package eval

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
)

// Memory is what a workspace's instances keep from one build to the next. It may
// hold secrets. Its keys are:
//
//	ADDRESS                  the instance's Response.Remember
//	ADDRESS ignore_changes   the values of its ignored arguments
//	ADDRESS pending          both of these, from builds that have not completed
//	arguments                every instance's arguments at the last start
//
// The caller may add keys of its own, which must hold no dot.
type Memory map[string]json.RawMessage

const (
	ignoredSuffix = " ignore_changes"
	pendingSuffix = " pending"
	argumentsKey  = "arguments"
)

// maxPending bounds the values of an instance whose keepers differ at every failed build.
const maxPending = 16

// pending is what an instance made in builds that have not completed. It may
// already be in use, and the next build may be of the old version or of the new,
// so it is kept beside what it is to replace.
type pending struct {
	// Values has the newest last.
	Values  []json.RawMessage `json:"values,omitempty"`
	Ignored map[string]kept   `json:"ignored,omitempty"`
}

// Size returns the length of the memory as JSON.
func (m Memory) Size() int {
	data, _ := json.Marshal(m) // It holds only JSON that was decoded or encoded before.
	return len(data)
}

// SizeOf returns how many bytes one instance keeps, without its last arguments.
func (m Memory) SizeOf(address string) int {
	return len(m[address]) + len(m[address+ignoredSuffix]) + len(m[address+pendingSuffix])
}

// Without returns a copy that has nothing of the instances whose address passes the test.
func (m Memory) Without(gone func(address string) bool) Memory {
	rest := Memory{}
	for key, value := range m {
		if !strings.Contains(key, ".") || !gone(strings.TrimSuffix(strings.TrimSuffix(key, ignoredSuffix), pendingSuffix)) {
			rest[key] = value
		}
	}
	delete(rest, argumentsKey)
	if last := m.arguments(); len(last) > 0 {
		maps.DeleteFunc(last, func(address string, _ arguments) bool { return gone(address) })
		rest[argumentsKey] = pack(last)
	}
	return rest
}

// Within returns the memory without the last arguments if it is larger than
// size with them. They are the only part that a workspace can do without.
func (m Memory) Within(size int) Memory {
	if m.Size() <= size {
		return m
	}
	rest := maps.Clone(m)
	delete(rest, argumentsKey)
	return rest
}

// WithArgumentsOf returns a copy that has another memory's last arguments.
func (m Memory) WithArgumentsOf(other Memory) Memory {
	merged := maps.Clone(m)
	if last, ok := other[argumentsKey]; ok {
		merged[argumentsKey] = last
	}
	return merged
}

// Provisional returns what to store before the build has completed: all that
// the evaluation began with, and beside it what the evaluation has made.
func (r *Result) Provisional() Memory {
	memory := Memory{}
	maps.Copy(memory, r.before)
	maps.Copy(memory, r.pending)
	return memory
}

// Stopped returns what to store at a stop under the version that last started.
// As in Terraform, an instance that the stop takes away is forgotten. What is
// pending stays, since only a start can tell that it is no longer wanted.
func (r *Result) Stopped() Memory {
	present := map[string]bool{}
	for _, in := range r.Instances {
		present[in.Address] = true
	}
	memory := r.before.Without(func(address string) bool { return !present[address] })
	for key, value := range r.before {
		if strings.HasSuffix(key, pendingSuffix) {
			memory[key] = value
		}
	}
	maps.Copy(memory, r.Memory)
	return memory
}

// past is what the memory holds of one instance.
type past struct {
	// addresses lists those that the instance may have had, the present one first.
	addresses []string
	value     json.RawMessage
	ignored   map[string]kept
	pending   pending
}

// recall finds what earlier builds left for the instance that is being evaluated.
func (f *frame) recall(m member) (*past, error) {
	p := &past{addresses: f.formerAddresses(m), pending: pending{Ignored: map[string]kept{}}}
	for _, address := range p.addresses {
		if f.Memory[address] != nil || f.Memory[address+ignoredSuffix] != nil {
			p.value = f.Memory[address]
			if err := unpack(f.Memory[address+ignoredSuffix], &p.ignored); err != nil {
				return nil, err
			}
			break
		}
	}
	for _, address := range p.addresses {
		if stored := f.Memory[address+pendingSuffix]; stored != nil {
			return p, unpack(stored, &p.pending)
		}
	}
	return p, nil
}

// remember notes what the instance is to find in the next build.
func (f *frame) remember(p *past, value json.RawMessage, ignored map[string]kept) {
	next := pending{Values: p.pending.Values, Ignored: p.pending.Ignored}
	if len(value) > 0 {
		f.result.Memory[f.address] = value
		same := func(other json.RawMessage) bool { return sameJSON(value, other) }
		if !same(p.value) && !slices.ContainsFunc(next.Values, same) {
			next.Values = append(next.Values[max(0, len(next.Values)+1-maxPending):], value)
		}
	}
	if len(ignored) > 0 {
		f.result.Memory[f.address+ignoredSuffix] = pack(ignored)
	}
	for path, now := range ignored {
		if _, stored := p.ignored[path]; !stored {
			next.Ignored[path] = now
		}
	}
	if len(next.Values)+len(next.Ignored) > 0 {
		f.result.pending[f.address+pendingSuffix] = pack(next)
	}
}

// sameJSON overlooks white space, which `coder state push` may have changed.
func sameJSON(a, b json.RawMessage) bool {
	var compactA, compactB bytes.Buffer
	return json.Compact(&compactA, a) == nil && json.Compact(&compactB, b) == nil && bytes.Equal(compactA.Bytes(), compactB.Bytes())
}

// compressFrom is the size from which an entry is stored compressed.
const compressFrom = 16 << 10

// pack encodes an entry as a JSON object, or a large one as a string that holds
// that object in gzip and base64.
func pack[T pending | map[string]kept | map[string]arguments](entry T) json.RawMessage {
	data, _ := json.Marshal(entry) // These types hold only strings and valid JSON.
	if len(data) < compressFrom {
		return data
	}
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = writer.Write(data) // A buffer takes everything.
	_ = writer.Close()
	if packed, _ := json.Marshal(buffer.Bytes()); len(packed) < len(data) {
		return packed
	}
	return data
}

// maxUnpacked is far above what an evaluation can have stored. It bounds a damaged entry.
const maxUnpacked = 64 << 20

func unpack[T pending | map[string]kept | map[string]arguments](stored json.RawMessage, entry *T) error {
	if len(stored) == 0 {
		return nil
	}
	if stored[0] != '"' {
		return json.Unmarshal(stored, entry)
	}
	var compressed []byte
	if err := json.Unmarshal(stored, &compressed); err != nil {
		return err
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(reader, maxUnpacked)).Decode(entry)
}
