package plan

import (
	"context"
	"net/http"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/internal/once"
)

// owner is what a build is told of a user, besides the name and the groups.
type owner struct {
	fullName, email string
	loginType       codersdk.LoginType
	roles           []*proto.Role
}

type owners = once.Cache[uuid.UUID, owner]

func (s *source) owner(ctx context.Context, id uuid.UUID) (owner, error) {
	return s.owners.Get(ctx, id, func(ctx context.Context) (owner, error) {
		organization := s.template.OrganizationID.String()
		// An organization's template administrator may read its members, and no users.
		member, err := ask(ctx, "the workspace's owner", id.String(), func(ctx context.Context, user string) (codersdk.OrganizationMemberWithUserData, error) {
			return s.api.OrganizationMember(ctx, organization, user)
		})
		if hasStatus(err, http.StatusNotFound, http.StatusMethodNotAllowed) {
			// The owner has left the organization, or the server is too old for that question.
			user, err := ask(ctx, "the workspace's owner", id.String(), s.api.User)
			return owner{user.Name, user.Email, user.LoginType, rolesIn("", user.Roles, codersdk.RoleMember)}, err
		}
		implied := codersdk.RoleOrganizationMember
		if member.IsServiceAccount {
			implied = "organization-service-account"
		}
		roles := append(rolesIn("", member.GlobalRoles, codersdk.RoleMember), rolesIn(organization, member.Roles, implied)...)
		return owner{member.Name, member.Email, member.LoginType, roles}, err
	})
}

// rolesIn adds the role that membership implies, which Coder gives to builds and leaves out of its lists.
func rolesIn(organization string, listed []codersdk.SlimRole, implied string) (roles []*proto.Role) {
	for _, role := range listed {
		roles = append(roles, &proto.Role{Name: role.Name, OrgId: organization})
	}
	return append(roles, &proto.Role{Name: implied, OrgId: organization})
}

func (s *source) readGroups(ctx context.Context) error {
	groups, err := ask(ctx, "the groups", codersdk.GroupArguments{Organization: s.template.OrganizationID.String()}, s.api.Groups)
	if hasStatus(err, http.StatusNotFound, http.StatusForbidden) {
		return nil // Groups need a licence.
	}
	s.groups = map[uuid.UUID][]string{}
	for _, group := range groups {
		if group.IsEveryone() {
			continue
		}
		for _, member := range group.Members {
			s.groups[member.ID] = append(s.groups[member.ID], group.Name)
		}
	}
	return err
}
