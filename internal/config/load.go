package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/notify"
)

// Flags is the command line. What it sets replaces what the file says.
type Flags struct {
	Interfaces      []string
	Networks        []netip.Prefix
	DataDir, Listen string
	// NotifyScript adds a receiver that hears everything.
	NotifyScript string
	// Enforce is nftables or xdp. It switches that enforcer on, and makes the top-level mode automatic.
	Enforce string
}

const scriptReceiver = "notify-script"

type loader struct {
	ledger
	Config
	listed int // entries of networks files
}

// Load reads a file, or with an empty path none, and applies the flags. Paths in the file are
// relative to its folder. The error is Problems.
func Load(path string, flags Flags) (Config, error) {
	l := loader{ledger: ledger{file: path, lines: map[string]int{}, faulty: map[string]bool{}}, Config: Default()}
	if path == "" || l.read() {
		if len(flags.Networks) > 0 {
			l.Networks, l.NetworksFile = slices.Clone(flags.Networks), ""
		}
		l.gatherNetworks()
		l.check()
		l.apply(flags)
	}
	if len(l.problems) == 0 {
		return l.Config, nil
	}
	// The main file's name is cut to nothing, so that its problems come first.
	elsewhere := func(p Problem) string { return strings.TrimPrefix(p.File, path) }
	slices.SortStableFunc(l.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(elsewhere(a), elsewhere(b)), cmp.Compare(a.Line, b.Line))
	})
	if l.omitted > 0 {
		l.problems = append(l.problems, Problem{File: path, Message: fmt.Sprintf("and %d more", l.omitted)})
	}
	return Config{}, l.problems
}

// read reports whether there is enough to check.
func (l *loader) read() bool {
	text, err := readText(l.file, maxFileSize)
	folder, noFolder := filepath.Abs(filepath.Dir(l.file))
	if err = cmp.Or(err, noFolder); err != nil {
		l.fail("", "%v", err)
		return false
	}
	root := l.parse(text)
	if root == nil {
		return len(l.problems) == 0
	}
	finished := l.decode(root, &l.Config)
	for _, path := range l.paths() {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(folder, *path)
		}
	}
	return finished
}

// paths returns the paths that the file sets.
func (l *loader) paths() []*string {
	paths := []*string{&l.NetworksFile, &l.API.TLSCert, &l.API.TLSKey, &l.Defence.BanScript.Path, &l.Defence.ExaBGP.Pipe, &l.Defence.ExaBGP.AnswerPipe}
	if l.has("data_dir") {
		paths = append(paths, &l.DataDir)
	}
	for i := range l.Groups {
		paths = append(paths, &l.Groups[i].NetworksFile)
	}
	for i := range l.Receivers {
		paths = append(paths, &l.Receivers[i].File, &l.Receivers[i].Script)
	}
	for i := range l.Logs.Files {
		paths = append(paths, &l.Logs.Files[i].Path)
	}
	return paths
}

// gatherNetworks adds the files' networks to the lists, and the groups' to the own networks.
func (l *loader) gatherNetworks() {
	l.Networks = l.gather("", l.Networks, l.NetworksFile, func(netip.Prefix, Problem) {})
	var own bart.Lite
	for _, p := range l.Networks {
		own.Insert(p)
	}
	owners := map[netip.Prefix]string{}
	for i := range l.Groups {
		g, key := &l.Groups[i], item("groups", i)
		g.Networks = l.gather(key, g.Networks, g.NetworksFile, func(p netip.Prefix, at Problem) {
			if owner, taken := owners[p]; taken {
				l.add(at.saying("%s is already in group %.64q", p, owner))
				return
			}
			owners[p] = g.Name
			if len(l.Networks) > 0 && !own.LookupPrefix(p) {
				l.Networks = append(l.Networks, p)
			}
		})
		if len(g.Networks) == 0 && g.NetworksFile == "" && !l.faulty[key] {
			l.fail(key, "a group needs networks or a networks_file")
		}
	}
}

// gather returns a section's networks once each, and shows each to visit.
func (l *loader) gather(section string, listed []netip.Prefix, file string, visit func(netip.Prefix, Problem)) (all []netip.Prefix) {
	seen := map[netip.Prefix]bool{}
	found := func(p netip.Prefix, at Problem) {
		if p.IsValid() && !seen[p] {
			seen[p], all = true, append(all, p)
			visit(p, at)
		}
	}
	for i, p := range listed {
		key := item(join(section, "networks"), i)
		found(p, Problem{File: l.file, Line: l.lines[key], Key: key})
	}
	if file != "" {
		l.readNetworks(join(section, "networks_file"), file, found)
	}
	return all
}

func (l *loader) apply(flags Flags) {
	if len(flags.Interfaces) > 0 {
		l.Interfaces = slices.Clone(flags.Interfaces)
		l.checkInterfaces(func(int) string { return "--interface" })
	}
	l.DataDir = cmp.Or(flags.DataDir, l.DataDir)
	if flags.Listen != "" {
		l.API.Listen = flags.Listen
		l.checkListen("--listen")
	}
	if flags.NotifyScript != "" {
		script := notify.Receiver{Name: scriptReceiver, Script: flags.NotifyScript}
		l.failAll("--notify-script", script.Validate())
		l.Receivers = append(slices.DeleteFunc(l.Receivers, func(r notify.Receiver) bool { return r.Name == scriptReceiver }), script)
		l.Alerts = append(l.Alerts, scriptReceiver)
	}
	for i := range l.Groups {
		g := &l.Groups[i]
		g.Sensitivity, g.Prior = cmp.Or(g.Sensitivity, l.Detection.Sensitivity), cmp.Or(g.Prior, l.Detection.Prior)
	}
	l.settleDefence(flags.Enforce)
}
