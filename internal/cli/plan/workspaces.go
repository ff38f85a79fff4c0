package plan

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
)

const (
	// pageSize bounds one answer, in which each workspace comes with all its resources and agents.
	pageSize = 100
	// maxListings bounds how often a list that keeps changing is read.
	maxListings = 5
)

// workspace is what a plan keeps of an entry in Coder's list.
type workspace struct {
	id, ownerID, lastBuild, task uuid.UUID
	owner, name                  string
	// started says that the last build is a start, and building that it has not ended.
	started, building, prebuilt bool
}

// workspaces lists those of the template. Coder puts the running ones first, so one that starts or
// stops meanwhile shifts the pages, and another may be missed. The list is then read again.
func (s *source) workspaces(ctx context.Context) ([]workspace, error) {
	filter := codersdk.WorkspaceFilter{Template: s.template.Name, FilterQuery: "organization:" + s.template.OrganizationID.String(), Limit: pageSize}
	found := map[uuid.UUID]workspace{}
	for range maxListings {
		total, steady := 0, true
		for filter.Offset = 0; filter.Offset == 0 || filter.Offset < total; filter.Offset += pageSize {
			page, err := ask(ctx, "the workspaces", filter, s.api.Workspaces)
			if err != nil {
				return nil, err
			}
			total, steady = page.Count, steady && (filter.Offset == 0 || page.Count == total)
			for _, w := range page.Workspaces {
				found[w.ID] = workspace{
					id: w.ID, ownerID: w.OwnerID, lastBuild: w.LatestBuild.ID, task: w.TaskID.UUID, owner: w.OwnerName, name: w.Name,
					started: w.LatestBuild.Transition == codersdk.WorkspaceTransitionStart, building: w.LatestBuild.Job.Status.Active(), prebuilt: w.IsPrebuild,
				}
			}
		}
		switch {
		case steady && len(found) == total:
			return slices.Collect(maps.Values(found)), nil
		case !steady || len(found) > total:
			clear(found) // A workspace that has been deleted since would count in place of one that was missed.
		}
	}
	return nil, errors.New("the list of workspaces kept changing while it was read from Coder: try again")
}
