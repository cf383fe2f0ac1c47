package search

import (
	"strings"
	"testing"
)

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"get_user-by.id/v2":            "get user by id v2",
		"getUserID":                    "get user id",
		"HTTPServer listURLs":          "http server list urls",
		"s3Bucket K8S":                 "s3 bucket k8s",
		"GitHub JavaScript":            "github javascript",
		"Crêpe cre\u0302pe":            "crepe crepe",
		"ＰＤＦ":                          "pdf",
		"ПолучитьФайл":                 "получить фаил",
		"查询天气":                         "查询 询天 天气",
		"读PDF文件":                       "读 pdf 文件",
		"a\xffb\x00c":                  "a b c",
		"x " + strings.Repeat("y", 49): "x",
		"":                             "",
	} {
		if got := strings.Join(builtinVocabulary().wordList(text), " "); got != want {
			t.Errorf("%q has the words %q, want %q", text, got, want)
		}
	}
}

func TestStemsJoinFormsButNotStrangers(t *testing.T) {
	v := builtinVocabulary()
	for pair, want := range map[[2]string]bool{
		{"repository", "repositories"}: true, {"create", "creating"}: true, {"container", "containers"}: true,
		{"market", "marketing"}: false, {"news", "new"}: false, {"animal", "animation"}: false,
	} {
		a, b := v.find(pair[0], stem(pair[0])), v.find(pair[1], stem(pair[1]))
		if a == noTerm || b == noTerm || (a == b) != want {
			t.Errorf("%q have the terms %d and %d; want the same: %t", pair, a, b, want)
		}
	}
}

// An entry that the tokenizer would part or change could never match.
func TestVocabularyEntriesAreSingleWords(t *testing.T) {
	for _, text := range []string{commonText, synonymsText, topicsText} {
		for _, list := range rows(text) {
			for _, word := range list {
				if got := builtinVocabulary().wordList(word); len(got) != 1 || got[0] != word {
					t.Errorf("%q is read as %q", word, got)
				}
			}
		}
	}
}

func TestOneEditApart(t *testing.T) {
	for other, want := range map[string]bool{
		"lst": true, "lists": true, "alist": true, "lost": true, "lsit": true, "ilst": true,
		"li": false, "tsil": false, "loot": false, "": false,
	} {
		if oneEditApart("list", other) != want || oneEditApart(other, "list") != want {
			t.Errorf("list and %q: want %t", other, want)
		}
	}
}
