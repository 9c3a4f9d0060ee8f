package capture

import (
	"bytes"
	"fmt"
	"unicode"
)

// lookalikes are the files that get mistaken for a capture, by their magic numbers.
var lookalikes = []struct {
	at          int
	magic, what string
}{
	{0, "\xfd7zXZ\x00", "xz data; pipe it through xz -dc"},
	{0, "BZh", "bzip2 data; pipe it through bzip2 -dc"},
	{0, "\x04\x22\x4d\x18", "LZ4 data; pipe it through lz4 -dc"},
	{0, "\x1f\x8b", "gzip data; decompress it first"},
	{0, "\x28\xb5\x2f\xfd", "zstd data; decompress it first"},
	{0, "PK\x03\x04", "a zip archive; unpack it first"},
	{0, "7z\xbc\xaf\x27\x1c", "a 7z archive; unpack it first"},
	{0, "Rar!\x1a\x07", "a RAR archive; unpack it first"},
	{257, "ustar", "a tar archive; unpack it first"},
	{0, "snoop\x00\x00\x00", "a snoop capture; convert it with editcap"},
	{0, "GMBU", "a Network Monitor capture; convert it with editcap"},
	{0, "\x0c\xa5", "an nfdump file"},
	{0, "\x7fELF", "a program"},
	{0, "version https://git-lfs", "a Git LFS pointer; fetch the file with git lfs pull"},
}

// describe guesses what a file is from its first bytes.
func describe(head []byte, decompressed bool) string {
	subject := "it"
	if decompressed {
		subject = "once decompressed, it"
	}
	if len(head) == 0 {
		return subject + " is empty"
	}
	for _, l := range lookalikes {
		if bytes.HasPrefix(head[min(l.at, len(head)):], []byte(l.magic)) {
			return subject + " seems to be " + l.what
		}
	}
	if !bytes.ContainsFunc(head, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		return subject + " seems to be text"
	}
	return fmt.Sprintf("%s begins with the bytes % x", subject, head[:min(len(head), 4)])
}
