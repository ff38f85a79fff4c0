package funcs

import (
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// networks replaces the functions of go-cty-funcs v0.1.0, which count in 64 bits
// and extend a prefix by 32 at most.
func networks() table {
	return table{
		"cidrhost":    ofNetwork(cidrHost, "hostnum"),
		"cidrnetmask": ofNetwork(cidrNetmask),
		"cidrsubnet":  ofNetwork(cidrSubnet, "newbits", "netnum"),
		"cidrsubnets": function.New(&function.Spec{
			Params:       params{{Name: "prefix", Type: cty.String}},
			VarParam:     &function.Parameter{Name: "newbits", Type: cty.Number},
			Type:         function.StaticReturnType(cty.List(cty.String)),
			RefineResult: (*cty.RefinementBuilder).NotNull,
			Impl:         cidrSubnets,
		}),
	}
}

func ofNetwork(impl func(network, []*big.Int) (string, error), numbers ...string) function.Function {
	ps := params{{Name: "prefix", Type: cty.String}}
	for _, name := range numbers {
		ps = append(ps, function.Parameter{Name: name, Type: cty.Number})
	}
	return define(ps, cty.String, func(args []cty.Value) (cty.Value, error) {
		n, numbers, err := networkArguments(args)
		if err != nil {
			return cty.NilVal, err
		}
		result, err := impl(n, numbers)
		return cty.StringVal(result), err
	})
}

type network struct{ netip.Prefix }

func networkArguments(args []cty.Value) (network, []*big.Int, error) {
	prefix, err := netip.ParsePrefix(withoutLeadingZeros(args[0].AsString()))
	if err != nil {
		return network{}, nil, function.NewArgErrorf(0, "%q is not in CIDR notation, such as 10.0.0.0/8", args[0].AsString())
	}
	var numbers []*big.Int
	for i, arg := range args[1:] {
		if !arg.AsBigFloat().IsInt() {
			return network{}, nil, function.NewArgErrorf(i+1, "a whole number is required")
		}
		number, _ := arg.AsBigFloat().Int(nil)
		numbers = append(numbers, number)
	}
	return network{prefix.Masked()}, numbers, nil
}

// withoutLeadingZeros reads 010 as ten, as Terraform does and Go refuses to.
func withoutLeadingZeros(prefix string) string {
	octets := strings.Split(prefix, ".")
	for i := range octets {
		for len(octets[i]) > 1 && octets[i][0] == '0' && octets[i][1] >= '0' && octets[i][1] <= '9' {
			octets[i] = octets[i][1:]
		}
	}
	return strings.Join(octets, ".")
}

func (n network) hostBits() int { return n.Addr().BitLen() - n.Bits() }

func powerOfTwo(exponent int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(exponent)) }

// address returns the address at an offset, if the network reaches that far.
func (n network) address(offset *big.Int) (netip.Addr, bool) {
	if offset.Sign() < 0 || offset.BitLen() > n.hostBits() {
		return netip.Addr{}, false
	}
	bytes := n.Addr().AsSlice()
	number := new(big.Int).SetBytes(bytes)
	return netip.AddrFromSlice(number.Add(number, offset).FillBytes(bytes))
}

// extension checks by how many bits a prefix is to grow.
func (n network) extension(bits *big.Int, least int64) (int, error) {
	if !bits.IsInt64() || bits.Int64() < least || bits.Int64() > int64(n.hostBits()) {
		return 0, fmt.Errorf("%s can be extended by %d to %d bits, not by %s", n, least, n.hostBits(), bits)
	}
	return int(bits.Int64()), nil
}

func (n network) subnet(bits int, number *big.Int) (string, error) {
	start, ok := n.address(new(big.Int).Lsh(number, uint(n.hostBits()-bits)))
	if !ok {
		return "", fmt.Errorf("%s has no room for a /%d subnet numbered %s", n, n.Bits()+bits, number)
	}
	return netip.PrefixFrom(start, n.Bits()+bits).String(), nil
}

func cidrHost(n network, numbers []*big.Int) (string, error) {
	offset := numbers[0]
	if offset.Sign() < 0 {
		offset = new(big.Int).Add(offset, powerOfTwo(n.hostBits()))
	}
	host, ok := n.address(offset)
	if !ok {
		return "", fmt.Errorf("%s has no room for a host numbered %s", n, numbers[0])
	}
	return host.String(), nil
}

func cidrNetmask(n network, _ []*big.Int) (string, error) {
	if !n.Addr().Is4() {
		return "", function.NewArgErrorf(0, "only an IPv4 network has a netmask")
	}
	return net.IP(net.CIDRMask(n.Bits(), n.Addr().BitLen())).String(), nil
}

func cidrSubnet(n network, numbers []*big.Int) (string, error) {
	bits, err := n.extension(numbers[0], 0)
	if err != nil {
		return "", err
	}
	return n.subnet(bits, numbers[1])
}

func cidrSubnets(args []cty.Value, _ cty.Type) (cty.Value, error) {
	n, numbers, err := networkArguments(args)
	if err != nil {
		return cty.NilVal, err
	}
	var subnets []cty.Value
	used := new(big.Int)
	for _, wanted := range numbers {
		bits, err := n.extension(wanted, 1)
		if err != nil {
			return cty.NilVal, err
		}
		// Each subnet starts at the first free multiple of its size.
		size, one := powerOfTwo(n.hostBits()-bits), big.NewInt(1)
		number := new(big.Int).Add(used, size)
		number.Sub(number, one).Div(number, size)
		subnet, err := n.subnet(bits, number)
		if err != nil {
			return cty.NilVal, err
		}
		subnets = append(subnets, cty.StringVal(subnet))
		used.Add(number, one).Mul(used, size)
	}
	return ListOf(cty.String, subnets), nil
}
