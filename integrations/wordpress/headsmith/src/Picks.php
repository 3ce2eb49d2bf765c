<?php

namespace Headsmith;

use WP_Post;

/**
 * Works out the editor's pick for each field when a post is published.
 *
 * Publishing only puts a pick in the outbox, so it never waits for the pick to be sent.
 */
final class Picks
{
    public static function register(): void
    {
        add_action('wp_after_insert_post', [self::class, 'queue'], 10, 2);
        // A site that imports a post must not report picks for this one.
        add_filter('wxr_export_skip_postmeta', fn ($skip, $key) => $skip || strpos($key, '_headsmith_') === 0, 10, 2);
    }

    /** `$applied` has the `suggestion` that a field's text comes from or "", its `text`, and what it `replaced`. */
    public static function noteApplied(int $id, string $slot, array $applied): void
    {
        delete_post_meta($id, Fields::metaKey('applied', $slot));
        if ($applied['suggestion'] !== '') {
            add_post_meta($id, Fields::metaKey('applied', $slot), wp_slash($applied));
        }
    }

    /** The latest last. Earlier releases stored the bare id of every suggestion that was applied. */
    public static function applied(int $id, string $slot): array
    {
        $applied = [];
        foreach (get_post_meta($id, Fields::metaKey('applied', $slot)) as $row) {
            $applied[] = is_array($row) ? $row : ['suggestion' => $row, 'text' => null, 'replaced' => null];
        }
        return $applied;
    }

    public static function queue(int $id, WP_Post $post): void
    {
        if ($post->post_status !== 'publish') {
            return;
        }
        foreach (Fields::SLOTS as $slot) {
            // Headsmith counts one pick for a slot, so if the title has this one, the title's counts.
            if ($slot === '' || strcasecmp($slot, Settings::get('slot')) !== 0) {
                self::queueField($post, $slot);
            }
        }
    }

    private static function queueField(WP_Post $post, string $slot): void
    {
        $text = Fields::text($post, $slot);
        $generations = Generations::of($post->ID, $slot);
        if ($text === '' || !$generations) {
            return;
        }
        if (!update_post_meta($post->ID, Fields::metaKey('picked', $slot), wp_slash($text))) {
            return; // It is the same as before.
        }
        $pick = self::pick($text, $generations, self::applied($post->ID, $slot));
        $generation = array_column($generations, null, 'generation_id')[$pick['generation_id']];
        // With no slot, a title that is worded as another slot's suggestion would count for that slot.
        $pick['slot'] = ($generation['suggestions'][0]['slot'] ?? '') ?: 'web';
        Outbox::add($post->ID, $slot, Origin::of($generation) + [
            'id' => bin2hex(random_bytes(16)), // wp_generate_uuid4 has only 32 bits of seed, so it repeats.
            'time' => (new \DateTime('now', new \DateTimeZone('UTC')))->format('Y-m-d\TH:i:s.u\Z'),
            'editor_pick' => $pick,
        ]);
    }

    /** The suggestion that the text is, or else the applied one that it is an edit of. */
    private static function pick(string $text, array $generations, array $applied): array
    {
        $texts = $picks = [];
        foreach ($generations as ['generation_id' => $generation, 'suggestions' => $suggestions]) {
            foreach ($suggestions as ['id' => $id, 'text' => $offered]) {
                $texts[$id] = $offered;
                $picks[$id] = ['generation_id' => $generation, 'suggestion_id' => $id];
            }
        }
        $edited = null;
        foreach ($applied as ['suggestion' => $id, 'replaced' => $replaced]) {
            // The text is still the replaced one if the editor left without saving.
            if ($text !== $replaced && Text::isEditOf($text, $texts[$id] ?? '')) {
                $edited = $id;
            }
        }
        $taken = array_search($text, $texts, true) ?: $edited;
        $pick = $taken ? $picks[$taken] : ['generation_id' => $generations[0]['generation_id']];
        return $pick + ['published_headline' => $text];
    }
}
