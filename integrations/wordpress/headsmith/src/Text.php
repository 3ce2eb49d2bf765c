<?php

namespace Headsmith;

/** A title or an excerpt is HTML in WordPress, and plain text in Headsmith. */
final class Text
{
    public static function of(string $html): string
    {
        $text = preg_replace('~</?[a-z][^<>]*>~i', '', $html); // strip_tags would cut at the "<" of "<20 mph".
        $text = html_entity_decode($text, ENT_QUOTES | ENT_HTML5, 'UTF-8');
        return trim(preg_replace('/(?:\s|\xC2\xA0)+/', ' ', $text));
    }

    /** As at Headsmith's desk: half of the shorter one's words are in both. */
    public static function isEditOf(string $text, string $suggestion): bool
    {
        $lower = function_exists('mb_strtolower') ? 'mb_strtolower' : 'strtolower';
        $wordsOf = fn ($each) => array_unique(preg_split('/[^\pL\pM\pN]+/u', $lower($each), -1, PREG_SPLIT_NO_EMPTY));
        [$one, $other] = [$wordsOf($text), $wordsOf($suggestion)];
        $shared = count(array_intersect($one, $other));
        return $shared > 0 && 2 * $shared >= min(count($one), count($other));
    }
}
