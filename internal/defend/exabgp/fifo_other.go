//go:build !linux

package exabgp

import (
	"errors"
	"os"
)

func openFIFO(string, int) (*os.File, error) { return nil, errors.New("ExaBGP's pipe needs Linux") }

func awaitHangup(*os.File) {}
