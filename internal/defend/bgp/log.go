package bgp

import (
	"context"
	"log/slog"
)

// speakerLog passes on GoBGP's warnings, and its word of sessions that come and go.
type speakerLog struct{ slog.Handler }

func (h speakerLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && h.Handler.Enabled(ctx, level)
}

func (h speakerLog) Handle(ctx context.Context, r slog.Record) error {
	switch {
	case r.Message == "failed to stop BGP server": // close has stopped it already
		return nil
	case r.Message == "Peer Down":
		r.Level = slog.LevelWarn
	case r.Message != "Peer Up" && r.Level < slog.LevelWarn:
		return nil
	}
	r.Message = "BGP: " + r.Message
	return h.Handler.Handle(ctx, r)
}

func (h speakerLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return speakerLog{h.Handler.WithAttrs(attrs)}
}
