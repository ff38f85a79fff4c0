//go:build !linux

package cli

import (
	"errors"
	"os"
)

func createUnnamed(string) (*os.File, func(name string) error, error) {
	return nil, nil, errors.ErrUnsupported
}
