package consensus

import (
	"net"
	"testing"
)

func TestAdvertised(t *testing.T) {
	for _, tc := range []struct{ advertise, bound, want string }{
		{"", "127.0.0.1:7000", "127.0.0.1:7000"},
		{"", "[::]:7000", net.JoinHostPort(defaultHost(), "7000")},
		{"", ":7000", net.JoinHostPort(defaultHost(), "7000")},
		{"n0.example", "[::]:7000", "n0.example:7000"},
		{"n0.example:8000", "[::]:7000", "n0.example:8000"},
		{"2001:db8::1", "[::]:7000", "[2001:db8::1]:7000"},
		{"[2001:db8::1]", "[::]:7000", "[2001:db8::1]:7000"},
		{"0.0.0.0", "[::]:7000", ""},
		{":8000", "[::]:7000", ""},
		{"n0.example:0", "[::]:7000", ""},
		{"n0.example:http", "[::]:7000", ""},
		{"a b", "[::]:7000", ""},
		{"http://n0.example", "[::]:7000", ""},
		{"", "7000", ""},
	} {
		if got, err := advertised(tc.advertise, tc.bound); got != tc.want || (err == nil) != (tc.want != "") {
			t.Errorf("advertised(%q, %q) = %q, %v; want %q", tc.advertise, tc.bound, got, err, tc.want)
		}
	}
}

func TestDefaultDevice(t *testing.T) {
	const v4 = `Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
wlan0 00000000 010200C0 0003 0 0 600 00000000 0 0 0
eth0 00000000 016433C6 0003 0 0 100 00000000 0 0 0
docker0 000011AC 00000000 0001 0 0 0 0000FFFF 0 0 0
`
	const zero = "00000000000000000000000000000000 "
	const v6 = "fe800000000000000000000000000000 40 " + zero + "00 " + zero + "00000100 00000001 00000000 00000001 eth1\n" +
		zero + "00 " + zero + "00 fe800000000000000000000000000001 00000400 00000001 00000000 00000003 eth0\n" +
		zero + "00 " + zero + "00 " + zero + "00000001 00000001 00000000 00200200 lo\n"
	for i, listing := range []string{v4, v6} {
		if got := routeTables[i].defaultDevice(listing); got != "eth0" {
			t.Errorf("%s: the default route goes through %q, want eth0", routeTables[i].path, got)
		}
	}
}
