package bgp

import (
	"errors"
	"log/slog"

	"github.com/weir/weir/internal/defend"
)

// Open returns the enforcer.
func Open(cfg Config, dataDir string, log *slog.Logger) (defend.Enforcer, error) {
	return nil, errors.ErrUnsupported
}
