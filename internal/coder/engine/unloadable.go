package engine

import "errors"

// InitUnloadable stands in for [Job.Init] where an earlier process of the same
// job has failed to load the template. A stop or a delete still works.
func (j *Job) InitUnloadable(reason string) {
	j.unloadable = templateFault(errors.New(reason))
}
