<?php

namespace Headsmith;

use WP_Post;

/**
 * Works out the editor's pick when a post is published, and sends it from WP-Cron.
 *
 * Publishing only stores the pick beside the post, so it never waits for Headsmith.
 */
final class Picks
{
    private const GENERATIONS = '_headsmith_generations';
    private const APPLIED = '_headsmith_applied';
    private const PICKED = '_headsmith_picked';
    private const UNSENT = '_headsmith_unsent';
    private const SEND = 'headsmith_send_picks';
    private const MOST_GENERATIONS = 16;
    private const RETRY_SECONDS = 60;

    public static function register(string $plugin): void
    {
        add_action('wp_after_insert_post', [self::class, 'queue'], 10, 2);
        add_action(self::SEND, [self::class, 'send']);
        register_activation_hook($plugin, fn () => self::sendIn(0));
        register_deactivation_hook($plugin, fn () => wp_clear_scheduled_hook(self::SEND));
    }

    public static function articleId(int $id): string
    {
        return Settings::get('id_prefix') . $id;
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
        return get_post_meta($id, self::GENERATIONS, true)[$id] ?? [];
    }

    public static function noteGeneration(int $id, array $answer): void
    {
        $kept = array_slice([$answer, ...self::generations($id)], 0, self::MOST_GENERATIONS);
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
        update_post_meta($id, self::UNSENT, wp_slash([
            'id' => wp_generate_uuid4(),
            'time' => (new \DateTime('now', new \DateTimeZone('UTC')))->format('Y-m-d\TH:i:s.u\Z'),
            'article_id' => $generations[0]['article_id'],
            'editor_pick' => self::pick($headline, $generations, get_post_meta($id, self::APPLIED)),
        ]));
        self::sendIn(0);
        add_action('shutdown', 'wp_cron'); // This starts WP-Cron in another request, and does not wait.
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

    /** The picks that wait to be sent, by post id. */
    public static function unsent(): array
    {
        global $wpdb;
        $query = $wpdb->prepare("SELECT post_id, meta_value FROM $wpdb->postmeta WHERE meta_key = %s", self::UNSENT);
        $query .= ' ORDER BY post_id';
        return array_map('maybe_unserialize', array_column($wpdb->get_results($query), 'meta_value', 'post_id'));
    }

    public static function send(): void
    {
        self::sendIn(self::RETRY_SECONDS); // First, in case this request is killed.
        $failure = null;
        foreach (self::unsent() as $id => $event) {
            $answer = Api::record([$event + ['brand' => Settings::get('brand')]]);
            if (!is_wp_error($answer)) {
                delete_post_meta($id, self::UNSENT, wp_slash($event)); // A newer pick stays.
                continue;
            }
            $failure = $answer->get_error_message();
            if ($answer->get_error_code() !== 'NOT_ALLOWED') { // That may concern this post alone.
                break;
            }
        }
        update_option('headsmith_last_failure', $failure ?? '', false);
        if (!$failure) {
            wp_clear_scheduled_hook(self::SEND);
            self::unsent() && self::sendIn(0);
        }
    }

    private static function sendIn(int $seconds): void
    {
        wp_clear_scheduled_hook(self::SEND);
        wp_schedule_single_event(time() + $seconds, self::SEND);
    }
}
