package eval_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

var recordAll = eval.Recording{Sensitive: true, MaxSize: 1 << 20}

// stored passes a memory through JSON, as the record and the state do.
func stored(t *testing.T, memory eval.Memory) (read eval.Memory) {
	data, err := json.Marshal(memory)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &read))
	return read
}

func thingShowing(body, ignored, shown string) files {
	return root(strings.ReplaceAll(fmt.Sprintf(`resource "test_thing" "a" {;%s;lifecycle { ignore_changes = %s };};output "out" { value = %s };`,
		body, ignored, strings.ReplaceAll(shown, "@", "test_thing.a.")), ";", "\n"))
}

func TestIgnoreChangesAddedLaterKeepsTheLastValue(t *testing.T) {
	for name, c := range map[string]struct{ before, after, ignored, shown, want string }{
		"an argument":        {`name = "old";size = 1`, `name = "new";size = 2`, `[name]`, `[@name, @size]`, `["old",2]`},
		"one that was null":  {``, `name = "new"`, `[name]`, `[@name]`, `[null]`},
		"one that is gone":   {`size = 5`, ``, `[size]`, `@size`, `5`},
		"of any type":        {`input = { a = [1] }`, `input = "b"`, `[input]`, `@input`, `{"a":[1]}`},
		"a key":              {`tags = { a = "1", b = "1" }`, `tags = { a = "2", b = "2" }`, `[tags["a"]]`, `@tags`, `{"a":"1","b":"2"}`},
		"a key that was not": {``, `tags = { a = "2", b = "2" }`, `[tags["a"]]`, `@tags`, `{"b":"2"}`},
		"blocks":             {`item { key = "1" }`, `item { key = "2" };item { key = "3" }`, `[item]`, `@item[*].key`, `["1"]`},
		"no blocks":          {``, `item { key = "2" }`, `[item]`, `@item`, `[]`},
		"within a block":     {`item { key = "1" }`, `item { key = "2" };item { key = "3" }`, `[item[0].key, item[1].key]`, `@item[*].key`, `["1","3"]`},
		"all":                {`name = "old";label { name = "1" }`, `size = 2;spec {}`, `all`, `[@name, @size, @label, @spec]`, `["old",1,[{"name":"1"}],null]`},
		"still sensitive":    {`name = sensitive("old")`, `name = "new"`, `[name]`, `[issensitive(@name), nonsensitive(@name)]`, `[true,"old"]`},
		"compressed":         {`name = format("%2000000s", "")`, `name = "new"`, `[name]`, `length(@name)`, `2000000`},
	} {
		t.Run(name, func(t *testing.T) {
			memory := evaluate(t, thingShowing(c.before, "[]", "0"), eval.Input{}).Started(recordAll)
			for range 2 {
				result := evaluate(t, thingShowing(c.after, c.ignored, c.shown), eval.Input{Memory: stored(t, memory)})
				require.Equal(t, c.want, out(t, result))
				memory = result.Started(recordAll)
				require.Less(t, memory.Size(), 16<<10)
			}
		})
	}
}

func TestArgumentsThatAreLeftOut(t *testing.T) {
	var noise strings.Builder
	for range 1000 {
		noise.WriteString(rand.Text())
	}
	before := evaluate(t, thingShowing(`name = "`+noise.String()+`";size = 7;tags = { a = "old", token = "Bearer planted" };input = [{ planted = 1 }]`, "[]", "0"), eval.Input{})
	memory := before.Started(eval.Recording{Secrets: []string{"planted"}, MaxSize: 4 << 10})
	require.Less(t, memory.Size(), 5<<10)
	require.NotContains(t, fmt.Sprintf("%s", memory), "planted")

	const after = `name = "new";size = 8;tags = { a = "new", token = "new" }`
	require.Equal(t, `[7,"old"]`, out(t, evaluate(t, thingShowing(after, `[size, tags["a"]]`, "[@size, @tags.a]"), eval.Input{Memory: memory})))
	for _, ignored := range []string{"name", "tags", "tags.token", "input"} {
		result, diags := attempt(t, thingShowing(after, "["+ignored+"]", "[@name, @tags.token]"), eval.Input{Memory: memory})
		require.Contains(t, messages(diags), "main.tf:1: Earlier value not stored: test_thing.a now ignores changes of "+ignored)
		require.Equal(t, `["new","new"]`, out(t, result))
	}
}

func TestObservedValueOverrulesTheMemory(t *testing.T) {
	main := thingShowing(`name = "written";size = 1`, "[name]", "[@name, @size]")
	result := evaluate(t, main, eval.Input{
		Memory: evaluate(t, main, eval.Input{}).Started(recordAll),
		Observed: func(string, cty.Value) map[string]cty.Value {
			return map[string]cty.Value{"name": cty.StringVal("real"), "size": cty.NumberIntVal(9)}
		},
	})
	require.Equal(t, `["real",1]`, out(t, result))
}

func TestUnfinishedFirstBuildFixesIgnoredValues(t *testing.T) {
	failed := evaluate(t, thingShowing(`name = "first"`, "[name]", "@name"), eval.Input{})
	require.Equal(t, `"first"`, out(t, evaluate(t, thingShowing(`name = "second"`, "[name]", "@name"), eval.Input{Memory: stored(t, failed.Provisional())})))
}

func TestMovedBlockAddedAfterAFailedBuildFindsTheOldValue(t *testing.T) {
	named := func(name, more string) files {
		return root(fmt.Sprintf("resource \"test_random\" %q {}\noutput \"out\" { value = test_random.%[1]s.result }\n%s", name, more))
	}
	first := evaluate(t, named("a", ""), eval.Input{})
	failed := evaluate(t, named("b", ""), eval.Input{Memory: first.Started(recordAll)})
	mended := evaluate(t, named("b", "moved {\nfrom = test_random.a\nto = test_random.b\n}\n"), eval.Input{Memory: stored(t, failed.Provisional())})
	require.Equal(t, out(t, first), out(t, mended))
}

func TestPendingValuesAreBounded(t *testing.T) {
	main := root(`resource "test_random" "a" {}`)
	var sizes []int
	var memory eval.Memory
	for range 20 {
		memory = evaluate(t, main, eval.Input{Memory: memory}).Provisional()
		sizes = append(sizes, memory.Size())
	}
	require.Less(t, sizes[14], sizes[15])
	require.Equal(t, sizes[15], sizes[19])
}
