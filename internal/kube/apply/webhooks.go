package apply

import (
	"regexp"
	"time"
)

// WebhookPatience is how long a webhook's server may take to start after a wake.
const WebhookPatience = 45 * time.Second

// MissingServer matches an API server's message about a webhook whose Service does not exist.
var MissingServer = regexp.MustCompile(`service "[^"]+" not found`)

var hookInMessage = regexp.MustCompile(`webhook "([^"]+)"|[pP]olicy '([^']+)'`)

// RefusingHook returns the name of the webhook or policy that an API server's message blames, if any.
func RefusingHook(message string) string {
	if match := hookInMessage.FindStringSubmatch(message); match != nil {
		return match[1] + match[2]
	}
	return ""
}
