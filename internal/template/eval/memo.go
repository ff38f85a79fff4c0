package eval

import (
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
)

// Memo holds the results of what cannot be repeated: random values, the time,
// HTTP responses. A job shares one among its evaluations. The zero value is
// ready for use.
type Memo struct {
	// Shared, if set, is asked for each value that the memo lacks, so that several jobs can get the same one.
	Shared func(key string, compute func() (cty.Value, error)) (cty.Value, error)

	mu     sync.Mutex
	values map[string]cty.Value
}

// Once returns the value stored under key, which compute makes at first use.
func (m *Memo) Once(key string, compute func() (cty.Value, error)) (cty.Value, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, ok := m.values[key]; ok {
		return value, nil
	}
	if own := compute; m.Shared != nil {
		compute = func() (cty.Value, error) { return m.Shared(key, own) }
	}
	value, err := compute()
	if err != nil {
		return cty.NilVal, err
	}
	if m.values == nil {
		m.values = map[string]cty.Value{}
	}
	m.values[key] = value
	return value, nil
}

// Began returns when the job first asked for the time. What expires during a job then does so for none of its evaluations.
func (m *Memo) Began() time.Time {
	text, _ := m.Once("began", func() (cty.Value, error) { return cty.StringVal(time.Now().Format(time.RFC3339Nano)), nil })
	began, _ := time.Parse(time.RFC3339Nano, Text(text)) // Neither can fail.
	return began
}

// Set replaces the value under key.
func (m *Memo) Set(key string, value cty.Value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string]cty.Value{}
	}
	m.values[key] = value
}

// MarshalBinary returns the values, for another process of the same job.
func (m *Memo) MarshalBinary() ([]byte, error) {
	return msgpack.Marshal(cty.ObjectVal(m.values), cty.DynamicPseudoType)
}

// UnmarshalBinary replaces the values.
func (m *Memo) UnmarshalBinary(data []byte) error {
	values, err := msgpack.Unmarshal(data, cty.DynamicPseudoType)
	if err == nil {
		m.values = values.AsValueMap()
	}
	return err
}
