<?php

namespace Headsmith;

/** Keeps each field's latest pick beside its post, and sends it from WP-Cron until Headsmith has stored it. */
final class Outbox
{
    private const SEND = 'headsmith_send_picks';
    private const RETRY_SECONDS = 60;

    public static function register(string $plugin): void
    {
        add_action(self::SEND, [self::class, 'send'], 10, 0);
        add_action('init', [self::class, 'resume']);
        register_deactivation_hook($plugin, fn () => wp_clear_scheduled_hook(self::SEND));
    }

    public static function add(int $post, string $slot, array $pick): void
    {
        update_post_meta($post, Fields::metaKey('unsent', $slot), wp_slash($pick));
        self::sendIn(0);
        add_action('shutdown', 'wp_cron'); // This starts WP-Cron in another request, and does not wait.
    }

    /** The picks that wait to be sent. Each row has the `post`, the meta `key` and the `pick`. */
    public static function waiting(): array
    {
        return array_filter(self::rows(), fn ($row) => !isset($row['pick']['set_aside']));
    }

    /** Those that Headsmith would not store, whose `set_aside` is the cause. They are not retried unasked. */
    public static function setAside(): array
    {
        return array_filter(self::rows(), fn ($row) => isset($row['pick']['set_aside']));
    }

    /** Retries end while the plug-in is inactive, and a network's activation runs on only one of its sites. */
    public static function resume(): void
    {
        if ((is_admin() || wp_doing_cron()) && !wp_next_scheduled(self::SEND) && self::waiting()) {
            self::sendIn(0);
        }
    }

    public static function send(bool $withSetAside = false): void
    {
        self::sendIn(self::RETRY_SECONDS); // First, in case this request is killed.
        $failure = null;
        foreach ($withSetAside ? self::rows() : self::waiting() as ['post' => $post, 'key' => $key, 'pick' => $pick]) {
            $event = wp_array_slice_assoc($pick, ['id', 'time', 'editor_pick']) + Origin::namesFor($post, $pick);
            $answer = Api::record([$event]);
            // Each change names the pick that it is for, so a newer one stays.
            if (is_wp_error($answer)) {
                $failure = Messages::forAdministrator($answer);
                if ($answer->get_error_code() !== 'NOT_ALLOWED') { // That may concern this post alone.
                    break;
                }
            } elseif ($answer['set_aside']) {
                $refused = ['set_aside' => $answer['set_aside'][0]['cause']] + $pick;
                update_post_meta($post, $key, wp_slash($refused), $pick);
            } else {
                delete_post_meta($post, $key, wp_slash($pick));
            }
        }
        update_option('headsmith_last_failure', $failure ?? '', false);
        if ($failure) {
            return;
        }
        wp_clear_scheduled_hook(self::SEND);
        if (self::waiting()) {
            self::sendIn(0);
        }
    }

    private static function rows(): array
    {
        global $wpdb;
        $query = "SELECT post_id, meta_key, meta_value FROM $wpdb->postmeta WHERE meta_key LIKE %s ORDER BY post_id";
        $rows = [];
        foreach ($wpdb->get_results($wpdb->prepare($query, $wpdb->esc_like('_headsmith_unsent') . '%')) as $row) {
            $pick = maybe_unserialize($row->meta_value);
            if (is_array($pick) && !Origin::isAnotherSite($pick)) {
                $rows[] = ['post' => (int) $row->post_id, 'key' => $row->meta_key, 'pick' => $pick];
            }
        }
        return $rows;
    }

    private static function sendIn(int $seconds): void
    {
        wp_clear_scheduled_hook(self::SEND);
        wp_schedule_single_event(time() + $seconds, self::SEND);
    }
}
