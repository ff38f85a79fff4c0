package daemon

import (
	"fmt"
	"strconv"
	"strings"
)

// maxName is the size of the column in which Coder stores a daemon's name.
const maxName = 64

// WorkerNames returns a name for each of n workers. Coder knows a daemon by its
// name and expects it to run one job at a time, so no two workers share one.
func WorkerNames(base string, n int) ([]string, error) {
	if n < 1 {
		return nil, fmt.Errorf("--concurrency is %d: it must be at least 1", n)
	}
	if strings.ContainsFunc(base, notNameRune) || strings.Trim(base, "-") == "" {
		return nil, fmt.Errorf("%q cannot name a daemon: give --name with letters, digits and hyphens", base)
	}
	names := make([]string, n)
	for i := range names {
		name := base
		if n > 1 {
			name += "-" + strconv.Itoa(i+1)
		}
		// The end is what tells two pods of one Deployment apart.
		names[i] = strings.TrimLeft(name[max(0, len(name)-maxName):], "-")
	}
	return names, nil
}

// NameFromHost makes a daemon's name of a host name.
func NameFromHost(hostname string) string {
	short, _, _ := strings.Cut(hostname, ".")
	return strings.Join(strings.FieldsFunc(short, notNameRune), "-")
}

func notNameRune(r rune) bool {
	return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}
