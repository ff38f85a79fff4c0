package metadata

import (
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// graph measures distances as Coder does in the output of `terraform graph`,
// which leaves out every edge that a longer path implies.
type graph struct {
	reduced   map[*eval.Node][]*eval.Node
	distances map[*eval.Node]map[*eval.Node]int
}

func newGraph() *graph {
	return &graph{reduced: map[*eval.Node][]*eval.Node{}, distances: map[*eval.Node]map[*eval.Node]int{}}
}

// edges returns the dependencies of a node that none of its others leads to.
func (g *graph) edges(node *eval.Node) []*eval.Node {
	if edges, ok := g.reduced[node]; ok {
		return edges
	}
	implied := map[*eval.Node]bool{}
	var visit func(*eval.Node)
	visit = func(from *eval.Node) {
		for _, to := range from.DependsOn {
			if !implied[to] {
				implied[to] = true
				visit(to)
			}
		}
	}
	for _, to := range node.DependsOn {
		visit(to)
	}
	var edges []*eval.Node
	for _, to := range node.DependsOn {
		if !implied[to] {
			edges = append(edges, to)
		}
	}
	g.reduced[node] = edges
	return edges
}

// distance counts the edges from a block to one that it depends on. It is 0 if
// there is no path.
func (g *graph) distance(from, to *eval.Block) int {
	distances, ok := g.distances[from.Node]
	if !ok {
		distances = map[*eval.Node]int{from.Node: 0}
		for queue := []*eval.Node{from.Node}; len(queue) > 0; queue = queue[1:] {
			for _, next := range g.edges(queue[0]) {
				if _, seen := distances[next]; !seen {
					distances[next] = distances[queue[0]] + 1
					queue = append(queue, next)
				}
			}
		}
		g.distances[from.Node] = distances
	}
	return distances[to.Node]
}

// nearest applies Coder's own rule: of the blocks that can carry an agent or
// metadata it takes the closest, then the first by address, with all instances.
func (c *converter) nearest(distance func(*eval.Block) int) []*eval.Instance {
	var best []*eval.Instance
	least := 0
	for _, in := range c.instances {
		if !carries(in) {
			continue
		}
		switch d := distance(in.Block); {
		case d == 0:
		case best != nil && in.Block == best[0].Block:
			best = append(best, in)
		case best == nil || d < least || d == least && in.Block.Address < best[0].Block.Address:
			best, least = []*eval.Instance{in}, d
		}
	}
	return best
}

func carries(in *eval.Instance) bool {
	typeName := in.Block.Type
	return in.Block.Mode == eval.Managed && inGraph(in) &&
		(!strings.HasPrefix(typeName, "coder_") || typeName == "coder_external_agent")
}

// inGraph is false inside a module with count or for_each. Coder 2.34 cuts an
// address at its first bracket, and so finds no node for such a block.
func inGraph(in *eval.Instance) bool { return !strings.Contains(in.Module, "[") }
