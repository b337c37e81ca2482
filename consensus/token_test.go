package consensus

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"regexp"
	"testing"
)

func sampleToken() token {
	return token{
		Version: formatVersion, Pool: "0123456789abcdef", Pin: digest(nil), Secret: make([]byte, secretBytes),
		Addrs: []string{"n0.example:7000", "[::1]:7000"}, Expires: 1,
	}
}

func TestTokenText(t *testing.T) {
	text := sampleToken().String()
	if !regexp.MustCompile(`^\w[\w-]*$`).MatchString(text) {
		t.Errorf("%s is not one shell-safe word", text)
	}
	if got := must(parseToken("\t" + text + "\r\n")); !reflect.DeepEqual(got, sampleToken()) {
		t.Errorf("parsed as %+v", got)
	}
	for i := range text {
		typo := []byte(text)
		typo[i] ^= 1
		for _, bad := range []string{text[:i], string(typo)} {
			if _, err := TokenPool(bad); err == nil {
				t.Errorf("accepted %s", bad)
			}
		}
	}
	newer := sampleToken()
	newer.Version++
	_, err := TokenPool(newer.String())
	wantError(t, err, "newer release", "upgrade")
}

func FuzzParseToken(f *testing.F) {
	f.Add([]byte(sampleToken().String()))
	f.Add(encode(sampleToken()))
	f.Add([]byte(tokenPrefix))
	f.Fuzz(func(t *testing.T, data []byte) {
		// The second form has a right checksum, which the fuzzer would hardly find.
		summed := binary.BigEndian.AppendUint32(data[:len(data):len(data)], crc32.ChecksumIEEE(data))
		for _, text := range []string{string(data), tokenPrefix + tokenEncoding.EncodeToString(summed)} {
			tok, err := parseToken(text)
			if err != nil {
				continue
			}
			if again, err := parseToken(tok.String()); err != nil || !reflect.DeepEqual(again, tok) {
				t.Errorf("%+v came back as %+v, error %v", tok, again, err)
			}
		}
	})
}
