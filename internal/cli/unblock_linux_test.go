package cli

import (
	"errors"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/nft"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testenv"
)

func TestUnblockAllWithNoDaemon(t *testing.T) {
	program, ns, dir, ctx := testenv.Program(t, "nft"), testenv.Namespaces(t).Near, t.TempDir(), t.Context()
	_, stop := serveHistory(t, dir)
	stop()
	drop := rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: netip.MustParsePrefix("192.0.2.10/32")}}
	for folder, want := range map[string]string{dir: "Lifted 1 rule.", filepath.Join(dir, "missing"): "the halt is not stored"} {
		var status int
		var output strings.Builder
		err := errors.Join(ns.Run(program, "add", "table", "inet", "theirs"), ns.Do(func() error {
			e, err := nft.Open(nft.DefaultConfig())
			if err != nil {
				return err
			}
			err = errors.Join(e.Apply(ctx, defend.Plan{Orders: []defend.Order{{ID: drop.ID(), Rule: drop, Expires: time.Now().Add(time.Minute)}}}), e.Close())
			status = Run([]string{"unblock", "--all", "--data-dir", folder}, nil, &output, &output)
			return err
		}))
		tables, unlisted := ns.Command(program, "list", "tables").Output()
		if err := errors.Join(err, unlisted); err != nil || string(tables) != "table inet theirs\n" {
			t.Errorf("got %v and the tables %q", err, tables)
		}
		if (status == exitDone) != (folder == dir) || !strings.Contains(output.String(), want) {
			t.Errorf("got status %d and %s, want %s", status, &output, want)
		}
	}

	s, err := store.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	halted, haltErr := s.Halted(ctx)
	open, openErr := s.OpenMeasures(ctx)
	trail, _, trailErr := s.Trail(ctx, 0, 1)
	if err := errors.Join(haltErr, openErr, trailErr); err != nil || !halted || len(open) > 0 || trail[0].Action != "halt" {
		t.Errorf("got %v, halted %v, open %v and the trail %v", err, halted, open, trail)
	}
}
