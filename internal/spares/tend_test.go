package spares

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
)

func TestWhichSparesAreRemoved(t *testing.T) {
	demand := Demand{
		CoderURL: "here", Pools: []*Pool{{Key: "default", Wish: Wish{CoderURL: "here"}}}, Active: map[string]string{"a": "2"},
		Unread: func(template string) bool { return template == "unread" },
	}
	const broken, unused, old = "it does not run", "no template uses its values any more", "it is too old"
	now := time.Now()
	for name, c := range map[string]struct {
		pool, template, version string
		state                   cluster.State
		age                     time.Duration
		want                    string
	}{
		"wanted":                         {"default", "a", "2", cluster.Running, time.Hour, ""},
		"an old version, the same value": {"default", "a", "1", cluster.Running, time.Hour, ""},
		"other parameters":               {"other", "a", "2", cluster.Running, time.Hour, ""},
		"an old version's values":        {"other", "a", "1", cluster.Running, time.Hour, unused},
		"a deleted template":             {"other", "b", "", cluster.Running, time.Hour, unused},
		"a template that was not read":   {"other", "unread", "1", cluster.Running, time.Hour, ""},
		"too old":                        {"default", "a", "2", cluster.Running, 25 * time.Hour, old},
		"starting":                       {"default", "a", "2", cluster.Starting, 9 * time.Minute, ""},
		"never started":                  {"default", "a", "2", cluster.Starting, 11 * time.Minute, broken},
		"being installed":                {"default", "a", "2", cluster.Absent, time.Second, ""},
		"its maker was killed":           {"default", "a", "2", cluster.Absent, 2 * time.Minute, broken},
		"its remover was killed":         {retired, "a", "2", cluster.Running, time.Second, broken},
		"not readable":                   {"default", "a", "2", cluster.Unknown, time.Hour, ""},
	} {
		spare := Spare{Pool: c.pool, Template: c.template, Version: c.version, CoderURL: "here", Created: now.Add(-c.age)}
		require.Equal(t, c.want, demand.objection(spare, c.state, 24*time.Hour, now), name)
		spare.CoderURL = "another deployment"
		require.Empty(t, demand.objection(spare, c.state, 24*time.Hour, now), name)
	}
}
