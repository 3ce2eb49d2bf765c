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
    private const PICK = '_headsmith_pick';
    private const UNSENT = '_headsmith_unsent';
    private const SEND = 'headsmith_send_picks';
    private const MOST_GENERATIONS = 16;
    private const BATCH = 100;
    private const RETRY_SECONDS = 60;

    public static function register(string $plugin): void
    {
        add_action('rest_api_init', [self::class, 'addField']);
        add_action('wp_after_insert_post', [self::class, 'queue'], 10, 2);
        add_action(self::SEND, [self::class, 'send']);
        register_activation_hook($plugin, fn () => self::sendIn(0));
        register_deactivation_hook($plugin, fn () => wp_clear_scheduled_hook(self::SEND));
    }

    /** The id of the suggestion that the editor applied is saved and undone along with the title. */
    public static function addField(): void
    {
        register_rest_field(array_values(get_post_types(['show_in_rest' => true])), 'headsmith_applied', [
            'schema' => ['type' => 'string', 'context' => ['edit']],
            'get_callback' => fn ($post) => (string) get_post_meta($post['id'] ?? 0, self::APPLIED, true),
            'update_callback' => fn ($id, $post) => update_post_meta($post->ID, self::APPLIED, wp_slash($id)),
        ]);
    }

    public static function articleId(int $id): string
    {
        return Settings::get('id_prefix') . $id;
    }

    /** A title is HTML in WordPress, and plain text in Headsmith. */
    public static function asText(string $title): string
    {
        return html_entity_decode(wp_strip_all_tags($title, true), ENT_QUOTES | ENT_HTML5, 'UTF-8');
    }

    /** Headsmith's answers for a post, the latest first. */
    public static function generations(int $id): array
    {
        return get_post_meta($id, self::GENERATIONS, true) ?: [];
    }

    public static function noteGeneration(int $id, array $answer): void
    {
        $kept = array_slice([$answer, ...self::generations($id)], 0, self::MOST_GENERATIONS);
        update_post_meta($id, self::GENERATIONS, wp_slash($kept));
    }

    public static function queue(int $id, WP_Post $post): void
    {
        $headline = self::asText($post->post_title);
        // A plug-in that copies posts copies their suggestions too.
        $generations = array_filter(self::generations($id), fn ($each) => $each['article_id'] === self::articleId($id));
        if ($post->post_status !== 'publish' || $headline === '' || !$generations) {
            return;
        }
        $pick = self::pick($headline, array_values($generations), (string) get_post_meta($id, self::APPLIED, true));
        if (!update_post_meta($id, self::PICK, wp_slash($pick))) {
            return; // It is the same as before.
        }
        update_post_meta($id, self::UNSENT, wp_slash([
            'id' => wp_generate_uuid4(),
            'time' => (new \DateTime('now', new \DateTimeZone('UTC')))->format('Y-m-d\TH:i:s.u\Z'),
            'article_id' => self::articleId($id),
            'brand' => Settings::get('brand'),
            'editor_pick' => $pick,
        ]));
        self::sendIn(0);
        add_action('shutdown', 'wp_cron'); // This starts WP-Cron in another request, and does not wait.
    }

    private static function pick(string $headline, array $generations, string $applied): array
    {
        $pick = ['generation_id' => $generations[0]['generation_id'], 'published_headline' => $headline];
        $edited = [];
        foreach ($generations as $generation) {
            foreach ($generation['suggestions'] as ['id' => $id, 'text' => $text]) {
                $taken = ['generation_id' => $generation['generation_id'], 'suggestion_id' => $id];
                if ($text === $headline) {
                    return $taken + $pick;
                }
                $edited = $id === $applied && self::isEditOf($headline, $text) ? $taken : $edited;
            }
        }
        return $edited + $pick;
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
        return array_map('maybe_unserialize', array_column($wpdb->get_results($query), 'meta_value', 'post_id'));
    }

    public static function send(): void
    {
        self::sendIn(self::RETRY_SECONDS); // First, in case this request is killed.
        foreach (array_chunk(self::unsent(), self::BATCH, true) as $events) {
            if (is_wp_error($answer = Api::record(array_values($events)))) {
                update_option('headsmith_last_failure', $answer->get_error_message(), false);
                return;
            }
            foreach ($events as $id => $event) {
                delete_post_meta($id, self::UNSENT, wp_slash($event)); // A newer pick stays.
            }
        }
        delete_option('headsmith_last_failure');
        wp_clear_scheduled_hook(self::SEND);
        if (self::unsent()) {
            self::sendIn(0);
        }
    }

    private static function sendIn(int $seconds): void
    {
        wp_clear_scheduled_hook(self::SEND);
        wp_schedule_single_event(time() + $seconds, self::SEND);
    }
}
