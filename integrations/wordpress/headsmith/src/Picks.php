<?php

namespace Headsmith;

use WP_Post;

/**
 * Works out the editor's pick when a post is published.
 *
 * Publishing only puts the pick in the outbox, so it never waits for the pick to be sent.
 */
final class Picks
{
    private const GENERATIONS = '_headsmith_generations';
    private const APPLIED = '_headsmith_applied';
    private const PICKED = '_headsmith_picked';
    private const MOST_GENERATIONS = 16;

    public static function register(): void
    {
        add_action('wp_after_insert_post', [self::class, 'queue'], 10, 2);
        // A site that imports a post must not report picks for this one.
        add_filter('wxr_export_skip_postmeta', fn ($skip, $key) => $skip || strpos($key, '_headsmith_') === 0, 10, 2);
    }

    /** A title is HTML in WordPress, and plain text in Headsmith. */
    public static function asText(string $title): string
    {
        $text = preg_replace('~</?[a-z][^<>]*>~i', '', $title); // strip_tags would cut at the "<" of "<20 mph".
        return trim(preg_replace('/\s+/', ' ', html_entity_decode($text, ENT_QUOTES | ENT_HTML5, 'UTF-8')));
    }

    /** Headsmith's answers for a post, the latest first. */
    public static function generations(int $id): array
    {
        // A plug-in that copies posts copies their suggestions too.
        $stored = get_post_meta($id, self::GENERATIONS, true)[$id] ?? [];
        return array_values(array_filter($stored, fn ($generation) => !Origin::isAnotherSite($generation)));
    }

    public static function noteGeneration(int $id, array $answer): void
    {
        $generation = Origin::now($id, $answer['generation_id']) + $answer;
        $kept = array_slice([$generation, ...self::generations($id)], 0, self::MOST_GENERATIONS);
        update_post_meta($id, self::GENERATIONS, wp_slash([$id => $kept]));
    }

    public static function noteApplied(int $id, string $suggestion): void
    {
        add_post_meta($id, self::APPLIED, wp_slash($suggestion));
    }

    public static function queue(int $id, WP_Post $post): void
    {
        $headline = self::asText($post->post_title);
        $generations = self::generations($id);
        if ($post->post_status !== 'publish' || $headline === '' || !$generations) {
            return;
        }
        if (!update_post_meta($id, self::PICKED, wp_slash($headline))) {
            return; // It is the same as before.
        }
        $pick = self::pick($headline, $generations, get_post_meta($id, self::APPLIED));
        $generation = array_column($generations, null, 'generation_id')[$pick['generation_id']];
        Outbox::add($id, Origin::of($generation) + [
            'id' => bin2hex(random_bytes(16)), // wp_generate_uuid4 has only 32 bits of seed, so it repeats.
            'time' => (new \DateTime('now', new \DateTimeZone('UTC')))->format('Y-m-d\TH:i:s.u\Z'),
            'editor_pick' => $pick,
        ]);
    }

    /** The suggestion that the headline is, or else the last applied one that it is an edit of. */
    private static function pick(string $headline, array $generations, array $applied): array
    {
        $texts = $picks = [];
        foreach ($generations as ['generation_id' => $generation, 'suggestions' => $suggestions]) {
            foreach ($suggestions as ['id' => $id, 'text' => $text]) {
                $texts[$id] = $text;
                $picks[$id] = ['generation_id' => $generation, 'suggestion_id' => $id];
            }
        }
        $edited = array_filter($applied, fn ($id) => self::isEditOf($headline, $texts[$id] ?? ''));
        $taken = array_search($headline, $texts, true) ?: end($edited);
        $pick = $taken ? $picks[$taken] : ['generation_id' => $generations[0]['generation_id']];
        return $pick + ['published_headline' => $headline];
    }

    /** As at Headsmith's desk: half of the shorter one's words are in both. */
    private static function isEditOf(string $headline, string $suggestion): bool
    {
        $lower = function_exists('mb_strtolower') ? 'mb_strtolower' : 'strtolower';
        $wordsOf = fn ($text) => array_unique(preg_split('/[^\pL\pM\pN]+/u', $lower($text), -1, PREG_SPLIT_NO_EMPTY));
        [$one, $other] = [$wordsOf($headline), $wordsOf($suggestion)];
        $shared = count(array_intersect($one, $other));
        return $shared > 0 && 2 * $shared >= min(count($one), count($other));
    }
}
