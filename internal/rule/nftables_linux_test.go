package rule_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/testenv"
)

// isolate moves the test, and the programs that it starts, to an empty network namespace. The
// thread stays locked, so it ends with the test.
func isolate(t *testing.T) {
	testenv.Root(t)
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Fatal(err)
	}
}

func nft(t *testing.T, input string, args ...string) string {
	cmd := exec.Command(testenv.Program(t, "nft"), args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("nft %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func nftTable(statements []string) string {
	return "table inet weir {\nchain early {\ntype filter hook prerouting priority -450; policy drop;\n" +
		strings.Join(statements, "\n") + "\n}\n}\n"
}

func TestNftablesAgreesWithMatcher(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		t.Run(fmt.Sprintf("ipv6=%v", ipv6), func(t *testing.T) {
			isolate(t)
			d := ruletest.NewDice(7, ipv6)
			rules := make([]rule.Rule, 400)
			for i := range rules {
				rules[i] = d.Rule()
			}
			nft(t, nftTable(rule.Each(rules, rule.Rule.Nftables)), "-c", "-f", "-")

			nft(t, nftTable(rule.Each(rules, func(r rule.Rule) string {
				r.Action = rule.Drop
				return strings.TrimSuffix(r.Nftables(), "drop") + "counter"
			})), "-f", "-")
			packets := d.Packets(2000, 2)
			receive(t, packets)
			counters := regexp.MustCompile(`counter packets (\d+)`).FindAllStringSubmatch(nft(t, "", "list", "ruleset"), -1)
			if len(counters) != len(rules) {
				t.Fatalf("%d counters for %d rules", len(counters), len(rules))
			}
			for i, r := range rules {
				if want := len(ruletest.Matching(r, packets)); counters[i][1] != strconv.Itoa(want) {
					t.Errorf("%s\nthe kernel matched %s packets, the matcher %d", r.Nftables(), counters[i][1], want)
				}
			}
		})
	}
}

// receive hands the packets to the kernel through a tun device, which filters each before the
// write returns.
func receive(t *testing.T, packets []ruletest.Packet) {
	must := func(fd int, err error) int {
		if err != nil {
			t.Fatal(err)
		}
		return fd
	}
	tun := must(unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0))
	defer unix.Close(tun)
	control := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(control)

	device, err := unix.NewIfreq("weir0")
	must(0, err)
	device.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	must(0, unix.IoctlIfreq(tun, unix.TUNSETIFF, device))
	device.SetUint16(unix.IFF_UP)
	must(0, unix.IoctlIfreq(control, unix.SIOCSIFFLAGS, device))
	for _, p := range packets {
		must(unix.Write(tun, p.Bytes))
	}
}
