# An example of /etc/weir/weir.yaml. Every key is optional; docs/config.md describes them.
# Check your file with `weir config check`. Receivers can hold secrets, so keep it private.

interfaces: eth0

# Your own networks. Without any, they are the interfaces' addresses.
networks:
  - 192.0.2.0/24
  - 2001:db8::/48
# networks_file: networks.txt

data_dir: /var/lib/weir
log_level: info

api:
  listen: 127.0.0.1:8470
  # tls_cert: cert.pem
  # tls_key: key.pem

detection:
  sensitivity: normal

allow:
  hosts: 192.0.2.250 # recorded, but no alert and no rule
  sources: 198.51.100.7 # never part of an attack

# weir finds attacks without these. Add one where volume alone should raise an alert.
thresholds:
  - name: bandwidth
    bps: 2G
    for: 5s
  - name: outbound-syn
    direction: outbound
    vector: syn
    pps: 20k

# docs/defence.md explains modes, ladders and guards.
defence:
  mode: observe # only shows what weir would do; approve asks first, and automatic acts
  # nftables: true
  # xdp: true
  ladders:
    local-only: [drop, syn-proxy, rate-limit]
  harm:
    bps: 8G # a larger attack may cost its target a blackhole
  uplink: 10G
  management:
    sources: 198.51.100.16/28 # no rule cuts these off
    ports: 22
  # bgp:
  #   local_as: 64512
  #   router_id: 192.0.2.1
  #   peers:
  #     - address: 192.0.2.254
  #       as: 64512
  #       announce: [flowspec, blackhole]

receivers:
  - name: syslog # no group names it, so it hears everything
    syslog: local
  - name: web-team
    webhook: https://alerts.example.com/weir

groups:
  - name: web
    networks: [192.0.2.0/26, "2001:db8:0:1::/64"]
    alerts: web-team
    sensitivity: high
    ladder: local-only
    thresholds:
      - name: bandwidth # replaces the global rule of this name
        bps: 8G
        for: 5s
    maintenance:
      - name: load-test
        days: sat
        at: "23:00"
        for: 2h
        timezone: Europe/Berlin

maintenance:
  - name: router-swap
    from: 2027-03-01 22:00 +01:00
    until: 2027-03-02 02:00 +01:00

capture:
  ring_mib: 24

logs:
  auto: true

retention:
  days: 90
  mib: 2048
