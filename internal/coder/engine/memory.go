package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/coder"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// This file decides what a build stores for the next one. Only a start that has
// completed forgets what the template no longer has. Until then new values are
// stored beside the old, since the next build may be of either version.

// startedKey is the entry of a memory that holds the [revision] of the last completed start.
const startedKey = "started"

// maxArguments bounds the last arguments, since each write of the record carries them.
const maxArguments = 256 << 10

// rememberTimeout bounds the write that follows a start.
const rememberTimeout = time.Minute

// revision identifies what a build evaluated: a template version and its parameters.
type revision struct {
	Template string `json:"template"`
	// Parameters holds a digest of each value, by name. Ephemeral ones are left
	// out, since a stop resets them.
	Parameters map[string]string `json:"parameters,omitempty"`
}

func (b *build) revision(result *eval.Result) revision {
	parts := map[string]string{"version": b.req.GetMetadata().GetTemplateVersion()}
	for name, file := range b.config.Sources() {
		parts["file "+name] = digest(file.Bytes)
	}
	for _, variable := range b.req.GetVariableValues() {
		// A short secret could be guessed from the digest. In Coder, it changes only with the version.
		if !variable.GetSensitive() && !slices.ContainsFunc(b.config.Variables(), func(v eval.Variable) bool { return v.Name == variable.GetName() && v.Sensitive }) {
			parts["variable "+variable.GetName()] = variable.GetValue()
		}
	}
	encoded, _ := json.Marshal(parts) // Strings always encode.
	current := revision{Template: digest(encoded), Parameters: map[string]string{}}
	for _, in := range instancesOf(result, "coder_parameter") {
		if parameter, _ := in.Value.UnmarkDeep(); !parameter.GetAttr("ephemeral").RawEquals(cty.True) {
			current.Parameters[textOf(in, "name")] = digest([]byte(textOf(in, "value")))
		}
	}
	return current
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// textOf is empty for an attribute that is null or not known.
func textOf(in *eval.Instance, name string) string {
	whole, _ := in.Value.Unmark()
	value, _ := whole.GetAttr(name).Unmark()
	return eval.Text(value)
}

// lastStarted says whether the last completed start was of this revision. A
// stop may have fewer parameters, since it leaves out modules with start_count.
func (b *build) lastStarted(current revision) bool {
	var started revision
	if json.Unmarshal(b.memory[startedKey], &started) != nil || started.Template != current.Template {
		return false
	}
	for name, value := range current.Parameters {
		if started.Parameters[name] != value {
			return false
		}
	}
	return true
}

// withinRecord returns as much of a memory as the record has room for.
func (b *build) withinRecord(memory eval.Memory) eval.Memory {
	return memory.Within(b.record().RoomForMemory(b.spec))
}

// memoryAfterStart returns what to store once the start has completed.
func (b *build) memoryAfterStart(result *eval.Result, facts spec.Facts) eval.Memory {
	// These credentials are renewed for each build, so a copy would be a risk and of no use.
	credentials := []string{facts.Kubeconfig}
	for _, in := range instancesOf(result, "coder_agent") {
		credentials = append(credentials, textOf(in, "token"))
	}
	meta := b.req.GetMetadata()
	credentials = append(credentials, meta.GetWorkspaceOwnerSessionToken(), meta.GetWorkspaceOwnerOidcAccessToken(), meta.GetWorkspaceOwnerSshPrivateKey())
	for _, auth := range b.req.GetExternalAuthProviders() {
		credentials = append(credentials, auth.GetAccessToken())
	}
	for _, secret := range b.req.GetUserSecrets() {
		credentials = append(credentials, string(secret.GetValue()))
	}
	recording := eval.Recording{Sensitive: true, Secrets: credentials, MaxSize: maxArguments}
	if b.keepsRecord() {
		recording.MaxSize = min(maxArguments, b.record().RoomForMemory(b.spec)-result.Memory.Size())
	} else {
		recording.Allow, recording.Sensitive = fitForState, false
		recording.Secrets = slices.Concat(credentials, coder.Secrets(b.req), result.Secrets)
	}
	memory := result.Started(recording)
	if len(memory) > 0 {
		memory[startedKey], _ = json.Marshal(b.revision(result)) // Strings always encode.
	}
	return memory
}

// keepsRecord says that the memory goes into the record, and not into Coder's state.
func (b *build) keepsRecord() bool {
	return b.workspace != nil && b.state.Managed() && (b.workspace.Existed || b.spec != nil)
}

// fitForState selects the arguments that Coder's state may hold. Free text is
// not among them: a password that was written into a script carries no mark.
func fitForState(blockType, argument string) bool {
	switch blockType {
	case workspace.TypeVolume:
		return true
	case workspace.TypeCluster:
		return argument == "on_stop" || argument == "publish_kubeconfig" || argument == "timeouts"
	case workspace.TypePod:
		return slices.Contains([]string{"name", "image", "requests", "limits", "mount", "cluster_admin"}, argument)
	case workspace.TypeManifest:
		return argument == "namespace"
	case "random_id", "random_password", "random_string":
		return argument != "keepers"
	}
	return false
}

var podAddress = regexp.MustCompile(`(^|\.)(` + workspace.TypePod + `|kubernetes_(pod|deployment|stateful_set)(_v1)?)\.`)

// memoryAtStop returns what a stop stores. Under a revision that never started
// it forgets only the pods that it ends: no start has acted on what else
// that revision leaves out, so those values may still be in use.
func (b *build) memoryAtStop(result *eval.Result) eval.Memory {
	var memory eval.Memory
	if b.lastStarted(b.revision(result)) {
		memory = result.Stopped()
	} else {
		memory = result.Provisional().Without(func(address string) bool {
			return podAddress.MatchString(address) && !slices.ContainsFunc(result.Instances, func(in *eval.Instance) bool { return in.Address == address })
		})
	}
	if !b.keepsRecord() {
		return memory
	}
	// A stop must not fail on the record's size, and has made nothing from the new values.
	room := b.record().RoomForMemory(nil)
	if memory = memory.Within(room); memory.Size() > room {
		return b.memory
	}
	return memory
}

// rememberStart stores what the last evaluation of a start made from the
// cluster's facts, and forgets what the template no longer has.
func (b *build) rememberStart(ctx context.Context, facts spec.Facts) error {
	result := b.outcome.result
	// Coder shows a build as canceled however late the cancel came, so its owner may go back to the old version.
	memory := b.withinRecord(result.Provisional())
	switch {
	case ctx.Err() != nil:
	case facts.Incomplete:
		// An object that was not replaced or pruned may still use an old value, such as a database's password.
		memory = b.withinRecord(memory.WithArgumentsOf(b.memoryAfterStart(result, facts)))
	default:
		memory = b.memoryAfterStart(result, facts)
	}
	if err := b.check(workspace.CheckRecordSize(b.record(), result, b.spec, memory)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rememberTimeout)
	defer cancel()
	return b.workspace.Remember(ctx, memory)
}

// rememberWithoutCluster stores the memory of a workspace that has no record to keep it in.
func (b *build) rememberWithoutCluster(ctx context.Context) {
	if b.state.Memory = b.planned.Completed; ctx.Err() != nil {
		b.state.Memory = b.planned.Memory
	}
	if b.state.Managed() {
		// Nothing was ever made there, so a later template may choose another place.
		b.state.Home = spec.Home{}
	}
}
