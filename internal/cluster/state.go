package cluster

// State is how a workspace's cluster stands between builds.
type State string

// The states, which docs/operations.md describes.
const (
	Running  State = "running"
	Starting State = "starting"
	Asleep   State = "asleep"
	Failed   State = "failed"
	Absent   State = "absent"
	Deleting State = "deleting"
	Unknown  State = "unknown"
)
