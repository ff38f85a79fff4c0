package syntax

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// maxOperators bounds a chain such as !!!x or a ? b : c ? d : e, which makes
// the parser recurse without any bracket.
const maxOperators = 2048

type lexer func(text []byte, name string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

func checkLength(text []byte, start hcl.Range) hcl.Diagnostics {
	if len(text) > MaxSource {
		return Refusal(start, budget.Exceeded("%s is larger than %d MiB", start.Filename, MaxSource>>20))
	}
	return nil
}

// checkNative refuses text that would take HCL's recursive parser too deep. A
// stack overflow cannot be recovered from. Syntax errors are left to the parser.
func checkNative(text []byte, start hcl.Range, lex lexer) (tokenCount int, diags hcl.Diagnostics) {
	if diags := checkLength(text, start); diags.HasErrors() {
		return 0, diags
	}
	tokens, _ := lex(text, start.Filename, start.Start)
	n := nesting{levels: []level{{lines: true}}}
	for i, token := range tokens {
		n.read(token, tokens[i+1:])
		if len(n.levels)+n.directives > budget.MaxDepth {
			return 0, Refusal(token.Range, budget.Exceeded("it is nested more than %d levels deep", budget.MaxDepth))
		}
		if n.operators > maxOperators {
			return 0, Refusal(token.Range, budget.Exceeded("an expression has more than %d operators", maxOperators))
		}
		if token.Type == hclsyntax.TokenNumberLit {
			if err := document.CheckNumber(string(token.Bytes)); err != nil {
				return 0, Refusal(token.Range, err)
			}
		}
	}
	return len(tokens), nil
}

type nesting struct {
	levels     []level
	operators  int
	directives int
}

// level is an open bracket or quote, with the counts at its start.
type level struct {
	closer     hclsyntax.TokenType
	lines      bool // a newline ends an expression
	operators  int
	directives int
}

func (n *nesting) read(token hclsyntax.Token, rest hclsyntax.Tokens) {
	top := n.levels[len(n.levels)-1]
	switch token.Type {
	case top.closer:
		n.levels = n.levels[:len(n.levels)-1]
		n.operators, n.directives = top.operators, top.directives
	case hclsyntax.TokenOBrace:
		n.open(hclsyntax.TokenCBrace, nextWord(rest) != "for")
	case hclsyntax.TokenOBrack:
		n.operators++
		n.open(hclsyntax.TokenCBrack, false)
	case hclsyntax.TokenOParen:
		n.open(hclsyntax.TokenCParen, false)
	case hclsyntax.TokenOQuote:
		n.open(hclsyntax.TokenCQuote, false)
	case hclsyntax.TokenOHeredoc:
		n.open(hclsyntax.TokenCHeredoc, false)
	case hclsyntax.TokenTemplateInterp:
		n.open(hclsyntax.TokenTemplateSeqEnd, false)
	case hclsyntax.TokenTemplateControl:
		switch nextWord(rest) {
		case "if", "for":
			n.directives++
		case "endif", "endfor":
			n.directives = max(top.directives, n.directives-1)
		}
		n.open(hclsyntax.TokenTemplateSeqEnd, false)
	case hclsyntax.TokenComma:
		n.operators = top.operators
	case hclsyntax.TokenNewline, hclsyntax.TokenComment:
		if top.lines && token.Bytes[len(token.Bytes)-1] == '\n' {
			n.operators = top.operators
		}
	case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar,
		hclsyntax.TokenSlash, hclsyntax.TokenPercent, hclsyntax.TokenQuestion, hclsyntax.TokenAnd,
		hclsyntax.TokenOr, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan,
		hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
		n.operators++
	}
}

func (n *nesting) open(closer hclsyntax.TokenType, lines bool) {
	n.levels = append(n.levels, level{closer, lines, n.operators, n.directives})
}

func nextWord(tokens hclsyntax.Tokens) string {
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenNewline && token.Type != hclsyntax.TokenComment {
			return string(token.Bytes)
		}
	}
	return ""
}
