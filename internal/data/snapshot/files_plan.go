package snapshot

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// claimPlan is a claim whose files are restored.
type claimPlan struct {
	// index is the claim's place in the archive, and object its form in this cluster.
	index  int
	object *kube.Object
	exists bool
	files
	// exclude matches what is left as it is, and logins what is left because the archive is another owner's.
	exclude, logins transfer.Patterns
}

// planClaims finds the claims whose files are restored.
func (p *Plan) planClaims(ctx context.Context, choice Choice) error {
	c, archive := p.cluster, p.archive
	for i, claim := range archive.Claims {
		if !choice.hasFiles(claim) {
			continue
		}
		planned := claimPlan{index: i, object: p.placed(claim), files: archive.files[i], exclude: slices.Concat(archive.Exclude, choice.Exclude)}
		if ownerOf(archive.Workspace) != ownerOf(c.Workspace) && !choice.WithLogins {
			planned.logins = loginsIn(planned.paths)
		}
		live, err := kube.Get[corev1.PersistentVolumeClaim](ctx, c.Client, kube.KeyOf(planned.object))
		if err != nil {
			return err
		}
		if planned.exists = live != nil; planned.exists {
			if err := planned.checkSize(live); err != nil {
				return err
			}
		}
		p.claims = append(p.claims, planned)
	}
	return nil
}

// describe counts the files that the restore writes.
func (c claimPlan) describe() string {
	count, size := c.paths.Matching(slices.Concat(c.exclude, c.logins))
	return files{count: max(c.count-count, 0), size: c.size - size}.describe()
}

func (p *Plan) claimKeys() (keys []kube.Key) {
	for _, claim := range p.claims {
		keys = append(keys, kube.KeyOf(claim.object))
	}
	return keys
}

// checkSize refuses a claim that is smaller than the files. Some storage enforces no size, so a
// claim as large as the one that held them passes here. Its real room is measured once it is mounted.
func (c claimPlan) checkSize(live *corev1.PersistentVolumeClaim) error {
	source, err := kube.As[corev1.PersistentVolumeClaim](c.object)
	if err != nil {
		return err
	}
	size := max(live.Spec.Resources.Requests.Storage().Value(), live.Status.Capacity.Storage().Value())
	if size < c.size && size < source.Spec.Resources.Requests.Storage().Value() {
		return c.tooLarge(size)
	}
	return nil
}

func (c claimPlan) tooLarge(room int64) error {
	return fmt.Errorf("the files of %s take %s, and that claim has room for %s; make it larger, or choose the other claims with --claim",
		nameOf(c.object), transfer.Size(c.size), transfer.Size(room))
}

func (p *Plan) showClaims(line func(format string, args ...any)) {
	for _, claim := range p.claims {
		if claim.exists {
			line("replace the files of the claim %s with %s, and DELETE those that the snapshot lacks", nameOf(claim.object), claim.describe())
		} else {
			line("create the claim %s, with %s", nameOf(claim.object), claim.describe())
		}
		if len(claim.exclude) > 0 {
			line("  neither write nor delete what matches %q", []string(claim.exclude))
		}
		if left := claim.loginsLeft(); len(left) > 0 {
			line("  leave %s's logins and keys behind, and keep those that are there (--with-logins changes that): %q", ownerOf(p.archive.Workspace), left)
		}
	}
}
