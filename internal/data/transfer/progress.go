package transfer

import (
	"fmt"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

// Progress counts the bytes that are written to it, and logs their number now and then.
type Progress struct {
	Report *report.Reporter
	// What begins each line.
	What  string
	Every time.Duration
	// Total is what is expected, or 0.
	Total int64

	count int64
	told  time.Time
}

func (p *Progress) Write(data []byte) (int, error) {
	p.count += int64(len(data))
	switch {
	case p.told.IsZero():
		p.told = time.Now()
	case time.Since(p.told) < p.Every:
	case p.Total > 0:
		p.told = time.Now()
		p.Report.Infof("%s: %s of about %s", p.What, Size(p.count), Size(p.Total))
	default:
		p.told = time.Now()
		p.Report.Infof("%s: %s", p.What, Size(p.count))
	}
	return len(data), nil
}

// Size returns a number of bytes as people read it.
func Size(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
