package xdp

//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -tags linux -type header -type node -type entry -type set -type rule -type sample bpf bpf/filter.c -- -mcpu=v3 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu
