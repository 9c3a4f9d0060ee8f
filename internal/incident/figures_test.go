package incident

import "testing"

func TestFigures(t *testing.T) {
	for got, want := range map[string]string{
		Count(7055.4): "7,055", About(12): "12", About(7055): "about 7,100",
		Percent(1): "100%", Percent(0.99999): "99.9%", Percent(0.8333): "83%", Percent(0.000014): "0.0014%", Percent(0): "0%",
		Bits(27_040_000): "27 Mbit/s", Bits(0): "0 bit/s",
		Duration(0.1468): "147 ms", Duration(0.9999): "1 s", Duration(23.68): "23.7 s", Duration(143.7): "2m24s",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
