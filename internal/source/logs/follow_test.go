package logs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func follow(t *testing.T, path string) *Follower {
	f := Follow(Config{Files: []File{{Path: path}}})
	t.Cleanup(f.Close)
	return f
}

func poll(f *Follower) (lines, problems []string) {
	problems = f.Poll(func(_ *Source, l *Line) { lines = append(lines, string(l.Text)) })
	return lines, problems
}

func expect(t *testing.T, f *Follower, want ...string) {
	t.Helper()
	if got, problems := poll(f); !slices.Equal(got, want) || len(problems) > 0 {
		t.Errorf("got %.80q and problems %q, want %.80q", got, problems, want)
	}
}

func create(t *testing.T, path string, flag int) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	check(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func TestLinesInPieces(t *testing.T) {
	path := t.TempDir() + "/log"
	w := create(t, path, 0)
	fmt.Fprint(w, "old\nhalf")
	f := follow(t, path)
	fmt.Fprint(w, " old\none\r\n\ntw")
	expect(t, f, "one")
	long := strings.Repeat("x", 10*maxLine)
	fmt.Fprint(w, "o\n", long)
	expect(t, f, "two", long[:maxLine])
	fmt.Fprint(w, "end\n", long[:maxLine+1], "\nthree\n")
	expect(t, f, long[:maxLine], "three")

	// This writer keeps its offset, and so leaves a hole.
	check(t, os.Truncate(path, 0))
	fmt.Fprint(w, "four\n")
	expect(t, f, "four")
}

func TestALateFileIsReadFromItsStart(t *testing.T) {
	for _, name := range []string{"/late/a.log", "/*/*.log"} {
		dir := t.TempDir()
		f := follow(t, dir+name)
		if _, problems := poll(f); len(problems) != 1 || !strings.Contains(problems[0], dir+name) {
			t.Errorf("problems: %q", problems)
		}
		check(t, os.Mkdir(dir+"/late", 0o700))
		fmt.Fprintln(create(t, dir+"/late/a.log", 0), "first")
		expect(t, f, "first")
	}
}

func TestNoLineIsLostOrDoubledByRotation(t *testing.T) {
	for _, glob := range []string{"", "*"} {
		random := rand.New(rand.NewPCG(1, 2))
		path := t.TempDir() + "/access.log"
		w := create(t, path, os.O_APPEND)
		f := follow(t, path+glob)
		var want, got []string
		write := func() {
			for range 1 + random.IntN(40) {
				want = append(want, fmt.Sprintf("line %06d", len(want)))
				fmt.Fprintln(w, want[len(want)-1])
			}
		}
		read := func() {
			lines, _ := poll(f)
			got = append(got, lines...)
		}
		for round := range 60 {
			write()
			read()
			write()
			rotated := fmt.Sprint(path, ".", round)
			if random.IntN(2) == 0 {
				text, err := os.ReadFile(path)
				check(t, err)
				check(t, os.WriteFile(rotated, text, 0o600))
				check(t, os.WriteFile(rotated+".gz", text, 0o600))
				check(t, os.Truncate(path, 0))
			} else {
				check(t, os.Rename(path, rotated))
				next := create(t, path, os.O_APPEND)
				read()
				write() // the server has not reopened its log yet
				w = next
			}
		}
		read()
		if !slices.Equal(got, want) {
			t.Errorf("glob %q: got %d lines for %d, or in another order", glob, len(got), len(want))
		}
	}
}

func TestRequestsInNginxErrorLogsAreForged(t *testing.T) {
	path := t.TempDir() + "/error.log"
	f := follow(t, path)
	fmt.Fprint(create(t, path, 0), `2026/03/01 12:00:00 [error] 7#7: *1 open() "/srv/`, "\n", combined, "\n")
	var kinds []Kind
	f.Poll(func(_ *Source, l *Line) { kinds = append(kinds, l.Kind) })
	if !slices.Equal(kinds, []Kind{Error, Other}) {
		t.Errorf("got %v", kinds)
	}
}

func TestValidate(t *testing.T) {
	check(t, Config{Files: []File{{Path: "/var/log/*.log"}}}.Validate())
	for want, files := range map[string][]File{"needs a path": {{}}, "syntax": {{Path: "/a/[b"}}, "twice": {{Path: "/a"}, {Path: "//a"}}} {
		if err := (Config{Files: files}).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", files, err, want)
		}
	}
}
