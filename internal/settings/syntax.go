package settings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// entry is one key of a config file, with what follows it still unread:
// whether a comma separates values depends on the flag.
type entry struct {
	line int
	key  string
	text string
	// items are the lines of a YAML list or map under the key.
	items []string
	// inline means that the items are not on lines of their own.
	inline bool
}

// parseEntries splits a config file into entries. A key for which isTable holds may be a TOML
// table. An error starts with its line number.
func parseEntries(text string, isTable func(key string) bool) ([]entry, error) {
	raws := strings.Split(text, "\n")
	lines := make([]string, len(raws))
	for i, raw := range raws {
		if line := withoutComment(raw); !isFiller(line) {
			lines[i] = line
		}
	}
	if strings.HasPrefix(strings.Join(lines, ""), "{") {
		return parseObject(lines)
	}
	var entries []entry
	var last *entry
	lastIndent, inTable := 0, false
	for i, raw := range raws {
		line := lines[i]
		indent := len(raw) - len(strings.TrimLeftFunc(raw, unicode.IsSpace))
		inBlock := last != nil && last.text == ""
		switch {
		case line == "":
		case last != nil && isUnclosed(last.text):
			last.text += "\n" + line
		case line[0] == '[' && strings.HasSuffix(line, "]") && isTable(normalKey(strings.Trim(line, "[]"))):
			entries = append(entries, entry{line: i + 1, key: normalKey(strings.Trim(line, "[]"))})
			last, inTable = &entries[len(entries)-1], true
		case inBlock && strings.HasPrefix(line, "- "):
			last.items = append(last.items, line[2:])
		case inBlock && indent > lastIndent, inTable && line[0] != '[':
			last.items = append(last.items, line)
		case line[0] == '[':
			return nil, fmt.Errorf("%d: the file has no sections; remove %.40q", i+1, line)
		default:
			key, value, ok := cutPair(line)
			if !ok {
				return nil, fmt.Errorf("%d: the line is not of the form key = value", i+1)
			}
			e := entry{line: i + 1, key: normalKey(key), text: value}
			if table, name, dotted := strings.Cut(key, "."); dotted && isTable(normalKey(table)) {
				e = entry{line: i + 1, key: normalKey(table), items: []string{name + "=" + value}, inline: true}
			}
			entries = append(entries, e)
			last, lastIndent = &entries[len(entries)-1], indent
		}
	}
	if last != nil && isUnclosed(last.text) {
		return nil, fmt.Errorf("%d: the %c after %s is never closed", last.line, last.text[0], printable(last.key))
	}
	return entries, nil
}

// isFiller reports whether a line is empty, or only frames the file as YAML, Markdown or TOML would.
func isFiller(line string) bool {
	return line == "" || line == "---" || line == "..." || strings.HasPrefix(line, "```") || strings.EqualFold(line, "[sandprof]") || strings.EqualFold(line, "sandprof:")
}

// normalKey accepts a key spelled as its flag or its variable, the latter even as a shell exports it.
func normalKey(key string) string {
	words := strings.Fields(strings.ReplaceAll(strings.ToLower(key), "_", "-"))
	key = strings.TrimPrefix(strings.Join(words, "-"), "export-sandprof-")
	return strings.TrimPrefix(strings.TrimLeft(key, "-"), "sandprof-")
}

// values reads what follows the key. Nothing, or YAML's null, leaves the flag unset.
func (e entry) values(repeatable bool) ([]string, error) {
	switch {
	case len(e.items) > 0 && repeatable:
		return listItems(e.items)
	case len(e.items) > 0 || !repeatable && isBracketed(e.text):
		return nil, errors.New("takes one value, not a list")
	case e.text == "" || e.text == "~" || e.text == "null":
		return nil, nil
	case repeatable:
		if length, content := quoted(e.text); length == len(e.text) {
			return splitList(content) // a variable's value, as a shell quotes it
		}
		return splitList(e.text)
	}
	value, err := unquote(e.text)
	if value == "" {
		return nil, err
	}
	return []string{value}, nil
}

// splitList reads `a, b`, `["a", "b"]`, `k=v, l=w` and `{k: v, l = "w"}`.
func splitList(text string) ([]string, error) {
	if isBracketed(text) {
		if isUnclosed(text) {
			return nil, fmt.Errorf("the %c is never closed", text[0])
		}
		text = text[1 : len(text)-1]
	}
	var items []string
	for text != "" {
		end := indexUnquoted(text, func(rest string) bool { return rest[0] == ',' || rest[0] == '\n' })
		if item := strings.TrimSpace(text[:end]); item != "" {
			items = append(items, item)
		}
		text = text[min(end+1, len(text)):]
	}
	return listItems(items)
}

// listItems takes the quotes off items, and spells each pair KEY=VALUE.
func listItems(items []string) ([]string, error) {
	values := make([]string, len(items))
	for i, item := range items {
		key, text, isPair := cutPair(item)
		if isPair && strings.HasPrefix(strings.TrimSpace(item), key+":"+text) && strings.Contains(text, "=") {
			// The colon is a part of the key, as in k8s:app=web.
			key, text, _ = strings.Cut(item, "=")
		}
		if !isPair {
			text = strings.TrimSpace(item)
		}
		value, err := unquote(text)
		if err != nil {
			return nil, err
		}
		if values[i] = value; isPair {
			values[i] = key + "=" + value
		}
	}
	return values, nil
}

// cutPair splits text at the first = or : outside quotes.
func cutPair(text string) (key, value string, ok bool) {
	at := indexUnquoted(text, func(rest string) bool { return rest[0] == '=' || rest[0] == ':' })
	if at == len(text) {
		return "", "", false
	}
	key, err := unquote(strings.TrimSpace(text[:at]))
	return key, strings.TrimSpace(text[at+1:]), err == nil && key != ""
}

func withoutComment(line string) string {
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") || strings.HasPrefix(line, "//") {
		return ""
	}
	return strings.TrimSpace(line[:indexUnquoted(line, func(rest string) bool {
		return len(rest) > 1 && (rest[0] == ' ' || rest[0] == '\t') && (rest[1] == '#' || rest[1] == ';')
	})])
}

func isBracketed(text string) bool {
	return strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")
}

func isUnclosed(text string) bool {
	return strings.HasPrefix(text, "[") && !strings.HasSuffix(text, "]") ||
		strings.HasPrefix(text, "{") && !strings.HasSuffix(text, "}")
}

// indexUnquoted returns the first place outside quotes at which found holds, or
// len(text). A quote opens only at the start of a word, so an apostrophe is plain.
func indexUnquoted(text string, found func(rest string) bool) int {
	for at := 0; at < len(text); at++ {
		if at == 0 || strings.IndexByte(" \t\n=:,[{", text[at-1]) >= 0 {
			if length, _ := quoted(text[at:]); length > 0 {
				at += length - 1
				continue
			}
		}
		if found(text[at:]) {
			return at
		}
	}
	return len(text)
}

// quoted returns the length of the quotation that text starts with, and its
// content. The length is 0 if there is none, and -1 if it is never closed.
func quoted(text string) (length int, content string) {
	opening, size := utf8.DecodeRuneInString(text)
	closing := opening
	switch opening {
	case '"':
		if prefix, err := strconv.QuotedPrefix(text); err == nil {
			content, _ = strconv.Unquote(prefix)
			return len(prefix), content
		}
	case '\'':
	case '“', '‘':
		closing++
	default:
		return 0, ""
	}
	end := strings.IndexRune(text[size:], closing)
	if end < 0 {
		return -1, ""
	}
	return size + end + size, text[size : size+end]
}

// unquote repeats no text in its errors, since that may be a secret.
func unquote(text string) (string, error) {
	switch length, content := quoted(text); length {
	case 0:
		return text, nil
	case len(text):
		return content, nil
	case -1:
		return "", errors.New("a quote is never closed")
	default:
		return "", errors.New("text follows the closing quote")
	}
}
