<?php

namespace Headsmith;

/** Keeps each post's latest pick beside it, and sends it from WP-Cron until Headsmith has it. */
final class Outbox
{
    private const UNSENT = '_headsmith_unsent';
    private const SEND = 'headsmith_send_picks';
    private const RETRY_SECONDS = 60;

    public static function register(string $plugin): void
    {
        add_action(self::SEND, [self::class, 'send']);
        add_action('init', [self::class, 'resume']);
        register_deactivation_hook($plugin, fn () => wp_clear_scheduled_hook(self::SEND));
    }

    public static function add(int $post, array $pick): void
    {
        update_post_meta($post, self::UNSENT, wp_slash($pick));
        self::sendIn(0);
        add_action('shutdown', 'wp_cron'); // This starts WP-Cron in another request, and does not wait.
    }

    /** The picks that wait to be sent, by post id. */
    public static function unsent(): array
    {
        global $wpdb;
        $query = $wpdb->prepare("SELECT post_id, meta_value FROM $wpdb->postmeta WHERE meta_key = %s", self::UNSENT);
        $query .= ' ORDER BY post_id';
        $picks = array_map('maybe_unserialize', array_column($wpdb->get_results($query), 'meta_value', 'post_id'));
        return array_filter($picks, fn ($pick) => is_array($pick) && !Origin::isAnotherSite($pick));
    }

    /** Retries end while the plug-in is inactive, and a network's activation runs on only one of its sites. */
    public static function resume(): void
    {
        if ((is_admin() || wp_doing_cron()) && !wp_next_scheduled(self::SEND) && self::unsent()) {
            self::sendIn(0);
        }
    }

    public static function send(): void
    {
        self::sendIn(self::RETRY_SECONDS); // First, in case this request is killed.
        $failure = null;
        foreach (self::unsent() as $post => $pick) {
            $event = wp_array_slice_assoc($pick, ['id', 'time', 'editor_pick']) + Origin::namesFor($post, $pick);
            $answer = Api::record([$event]);
            if (!is_wp_error($answer)) {
                delete_post_meta($post, self::UNSENT, wp_slash($pick)); // A newer pick stays.
                continue;
            }
            $failure = $answer->get_error_message();
            if ($answer->get_error_code() !== 'NOT_ALLOWED') { // That may concern this post alone.
                break;
            }
        }
        update_option('headsmith_last_failure', $failure ?? '', false);
        if ($failure) {
            return;
        }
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
