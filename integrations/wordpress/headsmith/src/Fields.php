<?php

namespace Headsmith;

use WP_Post;

/** The places in a post that the plug-in fills. Each goes by the name of its slot, and "" is the title. */
final class Fields
{
    public const SLOTS = ['', 'standfirst', 'seo', 'description'];
    private const YOAST = ['seo' => '_yoast_wpseo_title', 'description' => '_yoast_wpseo_metadesc'];

    /** The slot to ask Headsmith for. The title's is a setting. */
    public static function slotInHeadsmith(string $slot): string
    {
        return $slot === '' ? Settings::get('slot') : $slot;
    }

    /** The key of the post meta that holds something for a field. */
    public static function metaKey(string $name, string $slot): string
    {
        return $slot === '' ? "_headsmith_$name" : "_headsmith_{$name}_$slot";
    }

    /** What is saved in a field, as plain text. */
    public static function text(WP_Post $post, string $slot): string
    {
        if ($slot === '') {
            return Text::of($post->post_title);
        }
        if ($slot === 'standfirst') {
            return Text::of($post->post_excerpt);
        }
        // Yoast's other variables, such as the site's name, are no part of a headline.
        $variables = [
            'title' => $post->post_title, 'excerpt' => $post->post_excerpt, 'excerpt_only' => $post->post_excerpt,
        ];
        $value = (string) get_post_meta($post->ID, self::YOAST[$slot], true);
        return Text::of(preg_replace_callback('/%%([\w-]+)%%/', fn ($found) => $variables[$found[1]] ?? '', $value));
    }
}
